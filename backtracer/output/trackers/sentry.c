#include "backtracer/output/trackers/sentry.h"

#include <ctype.h>
#include <string.h>

#include "backtracer/base/alloc.h"
#include "backtracer/output/trackers/incident.h"
#include "backtracer/output/trackers/sentry_stack.h"
#include "backtracer/output/trackers/thread_ranking.h"
#include "backtracer/report/identity/culprit.h"
#include "backtracer/report/identity/identity.h"
#include "protocol/version.h"

/* Sentry's limits. It takes five times as much if that compresses to this, which we cannot know. */
enum {
    EVENT_MAX = 200 * 1000 - 200, /* less the envelope's other lines */
    FRAMES_MAX = 250,
    TEXT_MAX = 8192,
    TAG_KEY_MAX = 32,
    TAG_VALUE_MAX = 200,
    ENVIRONMENT_MAX = 64,
};

/* At these, an event has no room to be too large, however its text is escaped. */
enum {
    ITEMS_MIN = 8,
    TEXT_MIN = 128
};

struct event {
    struct sentry_writer writer;
    const struct report *report;
    struct incident incident;
    bool *keeps; /* for each thread of the view */
    size_t omitted;
};

/* Sentry drops a tag with a line end, and a release or an environment with a slash as well. */
static void put_label(struct event *event, const char *key, const char *text, size_t limit,
                      const char *forbidden)
{
    struct arena *arena = event->writer.arena;
    char *label = arena_string(arena, incident_clip(arena, text, limit));
    for (char *at = label; at && *at; at++) {
        if (iscntrl((unsigned char)*at) || strchr(forbidden, *at))
            *at = '-';
    }
    json_put_string(&event->writer.json, key, label && *label ? label : NULL);
}

/* Nor does it take dots alone, or the word that its searches use in place of a name. */
static void put_name(struct event *event, const char *key, const char *text, size_t limit,
                     const char *reserved)
{
    if (text && (strcasecmp(text, reserved) == 0 || !strcmp(text, ".") || !strcmp(text, "..")))
        text = arena_format(event->writer.arena, "%s-", text);
    put_label(event, key, text, limit, "/\\");
}

static void put_heading(struct event *event)
{
    static const char *const levels[] = {"info", "error", "fatal"};
    const struct report *report = event->report;
    struct sentry_writer *writer = &event->writer;
    struct json_writer *json = &writer->json;
    json_put_string(json, "event_id", report_identity(report).text);
    sentry_put_text(writer, "timestamp", event->incident.time_ns ? report->timestamp : NULL);
    json_put_string(json, "platform", "native");
    json_put_string(json, "level", levels[event->incident.severity]);
    json_put_string(json, "logger", "inquest");
    sentry_put_text(writer, "server_name", report->hostname);
    put_name(event, "release", report->release, TAG_VALUE_MAX, "latest");
    put_name(event, "environment", report->environment, ENVIRONMENT_MAX, "none");
    const struct frame *culprit = report_culprit(report);
    if (culprit && report_has_thread_at_fault(report))
        put_label(event, "culprit", frame_call(culprit)->function, TAG_VALUE_MAX, "");
    if (report->fingerprint) {
        json_open_array(json, "fingerprint");
        sentry_put_text(writer, NULL, report->fingerprint);
        json_close_array(json);
    }
    json_open_object(json, "sdk");
    json_put_string(json, "name", "inquest");
    json_put_string(json, "version", INQUEST_VERSION);
    json_close_object(json);
}

static bool is_tag(const struct report_annotation *annotation)
{
    const char *key = annotation->key;
    size_t length = 0;
    while (isalnum((unsigned char)key[length]) || (key[length] && strchr("_.:-", key[length])))
        length++;
    return length && length <= TAG_KEY_MAX && !key[length] &&
           strlen(annotation->value) <= TAG_VALUE_MAX && !strchr(annotation->value, '\n');
}

static void put_tags(struct event *event)
{
    const struct report *report = event->report;
    const struct report_annotation ours[] = {
        {"service", report->service},     {"process", report->process_name},
        {"kind", event->incident.kind},   {"cause", event->incident.cause},
        {"signal", report->signal.name},  {"fingerprint", report->fingerprint},
        {"watchdog", report->stall.name},
    };
    json_open_object(&event->writer.json, "tags");
    for (size_t i = 0; i < COUNT_OF(ours); i++)
        put_label(event, ours[i].key, ours[i].value, TAG_VALUE_MAX, "");
    for (size_t i = 0; i < MIN(report->annotation_count, event->writer.items_max); i++) {
        const struct report_annotation *annotation = &report->annotations[i];
        bool is_taken = false;
        for (size_t j = 0; j < COUNT_OF(ours); j++)
            is_taken |= ours[j].value && strcmp(ours[j].key, annotation->key) == 0;
        if (!is_taken && is_tag(annotation))
            put_label(event, annotation->key, annotation->value, TAG_VALUE_MAX, "");
    }
    json_close_object(&event->writer.json);
}

static void put_context(struct event *event, const char *type, const char *key, const char *text)
{
    json_open_object(&event->writer.json, type);
    json_put_string(&event->writer.json, "type", type);
    sentry_put_text(&event->writer, key, text);
    json_close_object(&event->writer.json);
}

static void put_memory(struct json_writer *json, const struct memory_use *use)
{
    const struct {
        const char *key;
        int64_t bytes;
    } figures[] = {
        {"used", use->used}, {"limit", use->limit}, {"mark", use->mark}, {"process", use->process}};
    json_open_object(json, "memory");
    for (size_t i = 0; i < COUNT_OF(figures); i++) {
        if (figures[i].bytes > 0)
            json_put_integer(json, figures[i].key, figures[i].bytes);
    }
    json_close_object(json);
}

static void put_contexts(struct event *event)
{
    const struct report *report = event->report;
    json_open_object(&event->writer.json, "contexts");
    put_context(event, "os", "name", "Linux");
    put_context(event, "device", "arch", report->architecture);
    put_context(event, "app", "app_name", report->service ? report->service : report->process_name);
    if (report->memory.used > 0)
        put_memory(&event->writer.json, &report->memory);
    json_close_object(&event->writer.json);
}

static void put_mechanism(struct event *event)
{
    static const char *const types[] = {[REPORT_CRASH] = "signalhandler",
                                        [REPORT_DUMP] = "dump",
                                        [REPORT_STALL] = "watchdog",
                                        [REPORT_MEMORY] = "memory-alarm"};
    const struct report_signal *signal = &event->report->signal;
    struct sentry_writer *writer = &event->writer;
    struct json_writer *json = &writer->json;
    json_open_object(json, "mechanism");
    json_put_string(json, "type", types[event->report->kind]);
    /* Sentry counts whatever is not handled as a crash. */
    json_put_bool(json, "handled", event->report->kind != REPORT_CRASH);
    if (signal->number) {
        json_open_object(json, "meta");
        json_open_object(json, "signal");
        json_put_integer(json, "number", signal->number);
        sentry_put_text(writer, "name", signal->name);
        sentry_put_text(writer, "code_name", signal->code);
        json_close_object(json);
        json_close_object(json);

        AUTO_BUFFER struct buffer address = {0};
        if (signal->has_address)
            verdict_format(&address, &signal->verdict, signal->address);
        json_open_object(json, "data");
        sentry_put_text(writer, "address", address.bytes);
        sentry_put_text(writer, "access", report_access_name(signal));
        sentry_put_text(writer, "syscall", signal->syscall);
        sentry_put_text(writer, "expression", event->report->cause.expression);
        sentry_put_text(writer, "sender", signal->sender_name);
        json_close_object(json);
    }
    json_close_object(json);
}

static const struct report_thread *thread_at_fault(const struct report *report)
{
    return report->thread_count && report_has_thread_at_fault(report) ? report->threads[0] : NULL;
}

static void put_exception(struct event *event)
{
    const struct report_thread *thread = thread_at_fault(event->report);
    struct sentry_writer *writer = &event->writer;
    struct json_writer *json = &writer->json;
    json_open_object(json, "exception");
    json_open_array(json, "values");
    json_open_object(json, NULL);
    sentry_put_text(writer, "type", event->incident.type);
    sentry_put_text(writer, "value", event->incident.message);
    put_mechanism(event);
    if (thread) {
        json_put_integer(json, "thread_id", (uint32_t)thread->tid);
        sentry_put_stacktrace(writer, thread);
    }
    json_close_object(json);
    json_close_array(json);
    json_close_object(json);
}

static void put_threads(struct event *event)
{
    struct sentry_writer *writer = &event->writer;
    json_open_object(&writer->json, "threads");
    json_open_array(&writer->json, "values");
    for (size_t i = 0; i < view_thread_count(writer->view); i++) {
        const struct report_thread *thread = event->report->threads[i];
        if (event->keeps[i])
            sentry_put_thread(writer, thread, thread != thread_at_fault(event->report));
    }
    json_close_array(&writer->json);
    json_close_object(&writer->json);
}

/* The newest marks of the journal that was marked last. */
static void put_breadcrumbs(struct event *event, const struct report_journal *journal)
{
    struct sentry_writer *writer = &event->writer;
    json_open_object(&writer->json, "breadcrumbs");
    json_open_array(&writer->json, "values");
    for (size_t i = less_or_zero(journal->entry_count, writer->items_max); i < journal->entry_count;
         i++) {
        json_open_object(&writer->json, NULL);
        sentry_put_text(writer, "category", journal->name);
        sentry_put_text(writer, "message", journal->entries[i].label);
        json_close_object(&writer->json);
    }
    json_close_array(&writer->json);
    json_close_object(&writer->json);
}

static void put_notes(struct event *event)
{
    const struct notes *notes = &event->report->notes;
    struct sentry_writer *writer = &event->writer;
    json_open_array(&writer->json, "inquest.notes");
    for (size_t i = 0; i < MIN(notes->count, writer->items_max); i++)
        sentry_put_text(writer, NULL, notes->all[i].text);
    if (event->omitted)
        json_put_string(&writer->json, NULL,
                        arena_format(writer->arena,
                                     "%zu of %zu threads were left out to fit Sentry's size limit",
                                     event->omitted, view_thread_count(writer->view)));
    if (writer->text_max < TEXT_MAX)
        json_put_string(&writer->json, NULL,
                        "long texts or lists were cut to fit Sentry's size limit");
    if (writer->drops_variables)
        json_put_string(&writer->json, NULL, "any variables were left out for the same reason");
    json_close_array(&writer->json);
}

static void put_extra(struct event *event)
{
    const struct report *report = event->report;
    const struct report_thread *thread = thread_at_fault(report);
    struct sentry_writer *writer = &event->writer;
    struct json_writer *json = &writer->json;
    json_open_object(json, "extra");
    for (size_t i = 0; i < MIN(report->annotation_count, writer->items_max); i++)
        sentry_put_text(writer, report->annotations[i].key, report->annotations[i].value);
    json_put_integer(json, "inquest.pid", report->pid);
    sentry_put_text(writer, "inquest.executable", report->executable);
    sentry_put_text(writer, "inquest.message", event->incident.last_words);
    if (thread && !sentry_registers_fit_stack(thread))
        sentry_put_registers(writer, "inquest.registers_at_fault", thread);
    json_put_flag(json, "inquest.incomplete", report->notes.incomplete);
    if (event->omitted)
        json_put_integer(json, "inquest.threads_omitted", (int64_t)event->omitted);
    put_notes(event);
    json_close_object(json);
}

static void start_again(struct json_writer *json)
{
    buffer_truncate(json->into, 0);
    json->needs_comma = false;
}

/* Returns its size. */
static size_t write_event(struct event *event)
{
    struct json_writer *json = &event->writer.json;
    start_again(json);
    json_open_object(json, NULL);
    put_heading(event);
    put_tags(event);
    put_contexts(event);
    if (event->incident.type) {
        put_exception(event);
    } else {
        json_open_object(json, "logentry");
        sentry_put_text(&event->writer, "formatted", event->incident.message);
        json_close_object(json);
    }
    put_threads(event);
    sentry_put_images(&event->writer);
    if (event->report->journal_count)
        put_breadcrumbs(event, event->report->journals);
    put_extra(event);
    json_close_object(json);
    return json->into->length;
}

/* False if nothing is left to give up. */
static bool give_up_detail(struct sentry_writer *writer)
{
    if (writer->text_max > TEXT_MIN)
        writer->text_max /= 2;
    else if (!writer->drops_variables)
        writer->drops_variables = true;
    else if (writer->items_max > ITEMS_MIN)
        writer->items_max /= 2;
    else
        return false;
    return true;
}

static void keep_threads_that_fit(struct event *event, size_t room)
{
    struct sentry_writer *writer = &event->writer;
    AUTO_FREE size_t *order = thread_ranking_of(writer->view);
    for (size_t i = 1; i < view_thread_count(writer->view); i++) {
        start_again(&writer->json);
        sentry_put_thread(writer, event->report->threads[order[i]], true);
        size_t size = writer->json.into->length + strlen(",");
        if (size > room)
            continue;
        room -= size;
        event->keeps[order[i]] = true;
        event->omitted--;
    }
}

void sentry_render(const struct view *view, struct buffer *into)
{
    size_t thread_count = view_thread_count(view);
    CLEANUP(arena_deinit) struct arena arena = {0};
    AUTO_BUFFER struct buffer text = {0};
    AUTO_FREE bool *keeps = alloc_zeroed(thread_count + 1, sizeof *keeps);
    keeps[0] = true;
    struct event event = {
        .writer = {.view = view, .arena = &arena, .items_max = FRAMES_MAX, .text_max = TEXT_MAX},
        .report = view->report,
        .incident = incident_of(view->report, &arena),
        .keeps = keeps,
        .omitted = less_or_zero(thread_count, 1),
    };
    json_writer_init(&event.writer.json, &text);
    event.writer.json.sanitizes = view->options.sanitize;
    while (write_event(&event) > EVENT_MAX && give_up_detail(&event.writer))
        continue;
    if (event.omitted) {
        keep_threads_that_fit(&event, less_or_zero(EVENT_MAX, text.length));
        write_event(&event);
    }
    json_writer_deinit(&event.writer.json);
    buffer_format(into, "{\"event_id\":\"%s\"}\n{\"type\":\"event\",\"length\":%zu}\n%s\n",
                  report_identity(view->report).text, text.length, text.bytes);
}
