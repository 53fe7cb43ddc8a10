#include "backtracer/output/trackers/otlp.h"

#include <inttypes.h>
#include <string.h>

#include "backtracer/base/alloc.h"
#include "backtracer/base/json/writer.h"
#include "backtracer/output/text/records.h"
#include "backtracer/output/text/threads.h"
#include "backtracer/output/trackers/incident.h"
#include "backtracer/report/identity/culprit.h"
#include "backtracer/report/identity/identity.h"
#include "protocol/version.h"

/* OTLP sets no limit, but its receivers do. */
enum {
    TEXT_MAX = 8192,
    STACKS_MAX = 64 * 1024,
    ITEMS_MAX = 250,
};

struct record {
    struct json_writer json;
    const struct view *view;
    const struct report *report;
    struct incident incident;
    struct arena arena;
};

static void record_deinit(struct record *record)
{
    json_writer_deinit(&record->json);
    arena_deinit(&record->arena);
}

static void open_attribute(struct json_writer *json, const char *key)
{
    json_open_object(json, NULL);
    json_put_string(json, "key", key);
    json_open_object(json, "value");
}

static void close_attribute(struct json_writer *json)
{
    json_close_object(json);
    json_close_object(json);
}

static void put_value(struct record *record, const char *key, const char *type, const char *text)
{
    if (!text)
        return;
    open_attribute(&record->json, key);
    json_put_string(&record->json, type, text);
    close_attribute(&record->json);
}

static void put_text(struct record *record, const char *key, const char *text)
{
    put_value(record, key, "stringValue", incident_clip(&record->arena, text, TEXT_MAX));
}

/* Numbers of 64 bits are strings in OTLP/JSON. Zero is unknown. */
static void put_number(struct record *record, const char *key, int64_t number)
{
    if (number)
        put_value(record, key, "intValue", arena_format(&record->arena, "%" PRId64, number));
}

/* `type` is "arrayValue" or "kvlistValue". */
static void open_values(struct json_writer *json, const char *type)
{
    json_open_object(json, type);
    json_open_array(json, "values");
}

static void close_values(struct json_writer *json)
{
    json_close_array(json);
    json_close_object(json);
}

static const char *conventional_architecture(const char *name)
{
    if (name && strcmp(name, "x86_64") == 0)
        return "amd64";
    return name && strcmp(name, "aarch64") == 0 ? "arm64" : name;
}

static const char *build_id_of_program(const struct report *report)
{
    for (size_t i = 0; report->executable && i < report->image_count; i++) {
        if (strcmp(report->images[i]->path, report->executable) == 0)
            return report->images[i]->build_id;
    }
    return NULL;
}

static void put_resource(struct record *record)
{
    const struct report *report = record->report;
    const char *name = report->executable ? basename(report->executable) : report->process_name;
    const char *service = report->service;
    if (!service)
        service =
            name ? arena_format(&record->arena, "unknown_service:%s", name) : "unknown_service";
    json_open_object(&record->json, "resource");
    json_open_array(&record->json, "attributes");
    put_text(record, "service.name", service);
    put_text(record, "service.version", report->release);
    put_text(record, "deployment.environment.name", report->environment);
    put_text(record, "host.name", report->hostname);
    put_text(record, "host.arch", conventional_architecture(report->architecture));
    put_text(record, "os.type", "linux");
    put_number(record, "process.pid", report->pid);
    put_text(record, "process.executable.name", name);
    put_text(record, "process.executable.path", report->executable);
    put_text(record, "process.executable.build_id.gnu", build_id_of_program(report));
    json_close_array(&record->json);
    json_close_object(&record->json);
}

/* Puts the text's whole lines that fit, and empties it. */
static void put_lines(struct record *record, const char *key, struct buffer *text)
{
    if (text->length > STACKS_MAX) {
        const char *end = memrchr(text->bytes, '\n', STACKS_MAX);
        size_t kept = end ? (size_t)(end + 1 - text->bytes) : 0, omitted = 0;
        for (size_t i = kept; i < text->length; i++)
            omitted += text->bytes[i] == '\n';
        buffer_truncate(text, kept);
        buffer_format(text, "... %zu more lines were left out for their size\n", omitted);
    }
    if (text->length)
        put_value(record, key, "stringValue", text->bytes + strspn(text->bytes, "\n"));
    buffer_truncate(text, 0);
}

/* The conventions want a stack as one string, in its natural form. */
static void put_stacks(struct record *record)
{
    const struct report *report = record->report;
    struct view plain = *record->view;
    plain.width = 0;
    plain.options.color = WHEN_NO;
    plain.options.source = SOURCE_NO;
    AUTO_BUFFER struct buffer text = {0};
    if (report->thread_count)
        text_threads_add_one(&text, &plain, report->threads[0]);
    if (report_has_thread_at_fault(report))
        put_lines(record, "exception.stacktrace", &text);
    text_threads_add_others(&text, &plain);
    put_lines(record, "inquest.threads", &text);

    struct report journals = *report;
    journals.annotation_count = 0;
    plain.report = &journals;
    text_records_add(&text, &plain);
    put_lines(record, "inquest.journals", &text);
}

static void put_place(struct record *record)
{
    const struct report *report = record->report;
    if (!report->thread_count || !report_has_thread_at_fault(report))
        return;
    put_number(record, "thread.id", report->threads[0]->tid);
    put_text(record, "thread.name", report_thread_best_name(report->threads[0]));
    const struct frame *culprit = report_culprit(report);
    if (!culprit)
        return;
    put_text(record, "code.function.name", frame_call(culprit)->function);
    put_text(record, "code.file.path", frame_call(culprit)->file);
    put_number(record, "code.line.number", frame_call(culprit)->line);
}

static void put_diagnosis(struct record *record)
{
    const struct report *report = record->report;
    const struct incident *incident = &record->incident;
    put_text(record, "exception.type", incident->type);
    put_text(record, "exception.message", incident->type ? incident->message : NULL);
    put_text(record, "inquest.kind", incident->kind);
    put_text(record, "inquest.fingerprint", report->fingerprint);
    put_text(record, "inquest.cause", incident->cause);
    put_text(record, "inquest.expression", report->cause.expression);
    put_text(record, "inquest.message", incident->last_words);
    put_text(record, "inquest.signal", report->signal.name);
    put_text(record, "inquest.signal.code", report->signal.code);
    put_number(record, "inquest.memory.used", report->memory.used);
    put_number(record, "inquest.memory.limit", report->memory.limit);
    put_number(record, "inquest.memory.mark", report->memory.mark);
    put_number(record, "inquest.memory.process", report->memory.process);
    AUTO_BUFFER struct buffer address = {0};
    if (report->signal.has_address)
        verdict_format(&address, &report->signal.verdict, report->signal.address);
    put_text(record, "inquest.signal.address", address.bytes);
}

static void put_images(struct record *record)
{
    struct json_writer *json = &record->json;
    AUTO_FREE bool *listed = view_listed_images(record->view);
    open_attribute(json, "inquest.images");
    open_values(json, "arrayValue");
    for (size_t i = 0, count = 0; i < record->report->image_count; i++) {
        const struct report_image *image = record->report->images[i];
        if (!listed[i] || count++ >= ITEMS_MAX)
            continue;
        json_open_object(json, NULL);
        open_values(json, "kvlistValue");
        put_text(record, "path", image->path);
        put_text(record, "build_id", image->build_id);
        put_text(record, "base", arena_format(&record->arena, "0x%" PRIx64, image->base));
        put_number(record, "size", image->size);
        put_text(record, "package.name", image->package.name);
        put_text(record, "package.version", image->package.version);
        close_values(json);
        json_close_object(json);
    }
    close_values(json);
    close_attribute(json);
}

static void put_remarks(struct record *record)
{
    const struct report *report = record->report;
    for (size_t i = 0; i < MIN(report->annotation_count, ITEMS_MAX); i++)
        put_text(record,
                 arena_format(&record->arena, "inquest.annotation.%s", report->annotations[i].key),
                 report->annotations[i].value);
    AUTO_BUFFER struct buffer notes = {0};
    for (size_t i = 0; i < report->notes.count; i++)
        buffer_format(&notes, "%s\n", report->notes.all[i].text);
    put_lines(record, "inquest.notes", &notes);
    if (report->notes.incomplete) {
        open_attribute(&record->json, "inquest.incomplete");
        json_put_bool(&record->json, "boolValue", true);
        close_attribute(&record->json);
    }
}

static void put_record(struct record *record)
{
    static const struct {
        int number;
        const char *text;
    } severities[] = {{9, "INFO"}, {17, "ERROR"}, {21, "FATAL"}};
    static const char *const events[] = {[REPORT_CRASH] = "app.crash",
                                         [REPORT_DUMP] = "inquest.dump",
                                         [REPORT_STALL] = "inquest.stall",
                                         [REPORT_MEMORY] = "inquest.memory"};
    const struct incident *incident = &record->incident;
    struct json_writer *json = &record->json;
    json_open_object(json, NULL);
    if (incident->time_ns) {
        const char *time = arena_format(&record->arena, "%" PRId64, incident->time_ns);
        json_put_string(json, "timeUnixNano", time);
        json_put_string(json, "observedTimeUnixNano", time);
    }
    json_put_integer(json, "severityNumber", severities[incident->severity].number);
    json_put_string(json, "severityText", severities[incident->severity].text);
    json_put_string(json, "eventName", events[record->report->kind]);
    json_open_object(json, "body");
    json_put_string(json, "stringValue",
                    incident_clip(&record->arena, incident->message, TEXT_MAX));
    json_close_object(json);
    json_open_array(json, "attributes");
    put_text(record, "log.record.uid", report_identity(record->report).text);
    put_diagnosis(record);
    put_place(record);
    put_stacks(record);
    put_images(record);
    put_remarks(record);
    json_close_array(json);
    json_close_object(json);
}

void otlp_render(const struct view *view, struct buffer *into)
{
    CLEANUP(record_deinit) struct record record = {.view = view, .report = view->report};
    record.incident = incident_of(view->report, &record.arena);
    struct json_writer *json = &record.json;
    json_writer_init(json, into);
    json->sanitizes = view->options.sanitize;
    json_open_object(json, NULL);
    json_open_array(json, "resourceLogs");
    json_open_object(json, NULL);
    put_resource(&record);
    json_open_array(json, "scopeLogs");
    json_open_object(json, NULL);
    json_open_object(json, "scope");
    json_put_string(json, "name", "inquest");
    json_put_string(json, "version", INQUEST_VERSION);
    json_close_object(json);
    json_open_array(json, "logRecords");
    put_record(&record);
    for (int depth = 0; depth < 3; depth++) {
        json_close_array(json);
        json_close_object(json);
    }
    buffer_add(into, "\n");
}
