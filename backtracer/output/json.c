#include "backtracer/output/json.h"

#include <string.h>

#include "backtracer/base/alloc.h"
#include "backtracer/base/json/writer.h"
#include "backtracer/report/json/heap.h"
#include "protocol/version.h"

const char *const json_report_kinds[REPORT_STALL + 1] = {"crash", "dump", "stall"};
const char *const json_site_kinds[SITE_RETURN + 1] = {"pc", "return"};
const char *const json_trusts[TRUST_SCAN + 1] = {"context", "cfi", "frame-pointer", "scan"};

struct rendering {
    const struct view *view;
    struct json_writer *json;
    const size_t *image_numbers; /* from an image's index in the report to its index in the list */
};

static void write_process(struct json_writer *json, const struct report *report)
{
    json_open_object(json, "process");
    json_put_integer(json, "pid", report->pid);
    json_put_string(json, "name", report->process_name);
    json_put_string(json, "executable", report->executable);
    json_close_object(json);
}

static void write_verdict(struct json_writer *json, const struct verdict *verdict)
{
    json_put_string(json, "withheld", verdict_withheld(verdict));
    json_put_string(json, "poison", verdict->poison);
}

static void write_judged(struct json_writer *json, const char *key, uint64_t number,
                         const struct verdict *verdict)
{
    if (verdict->is_shown)
        json_put_address(json, key, number);
    write_verdict(json, verdict);
}

static void write_signal(struct json_writer *json, const struct report_signal *signal)
{
    if (!signal->number)
        return;
    json_open_object(json, "signal");
    json_put_integer(json, "number", signal->number);
    json_put_string(json, "name", signal->name);
    json_put_string(json, "code", signal->code);
    if (signal->has_address)
        write_judged(json, "address", signal->address, &signal->verdict);
    json_put_string(json, "access", signal->access);
    json_put_string(json, "syscall", signal->syscall);
    if (signal->has_sender) {
        json_open_object(json, "sender");
        json_put_nonzero(json, "pid", signal->sender_pid);
        json_put_integer(json, "uid", signal->sender_uid);
        json_put_string(json, "name", signal->sender_name);
        json_close_object(json);
    }
    json_close_object(json);
}

static void write_diagnosis(struct json_writer *json, const struct report *report)
{
    if (report->cause.kind) {
        json_open_object(json, "cause");
        json_put_string(json, "kind", report->cause.kind);
        json_put_string(json, "summary", report->cause.summary);
        json_close_object(json);
    }
    json_put_string(json, "abort_message", report->abort_message);
    if (report->exception.type) {
        json_open_object(json, "exception");
        json_put_string(json, "type", report->exception.type);
        json_put_string(json, "what", report->exception.what);
        json_close_object(json);
    }
    json_put_string(json, "fingerprint", report->fingerprint);
    json_put_string(json, "fingerprint_basis", report->fingerprint_basis);
    if (report->stall.name) {
        json_open_object(json, "stall");
        json_put_string(json, "name", report->stall.name);
        json_put_integer(json, "ms", report->stall.ms);
        json_close_object(json);
    }
}

static void write_frame(const struct rendering *rendering, const char *key,
                        const struct shown_frame *shown)
{
    struct json_writer *json = rendering->json;
    json_open_object(json, key);
    if (!shown->frame || shown->frame->is_gap) {
        json_put_integer(json, "omitted", (int64_t)shown->omitted);
        json_close_object(json);
        return;
    }
    const struct site *site = shown->frame->site;
    /* Readers tell a frame from a gap by its address, so even a withheld one has the field. */
    json_put_address(json, "address", site->verdict.is_shown ? site->address : 0);
    write_verdict(json, &site->verdict);
    json_put_string(json, "kind", json_site_kinds[site->kind]);
    json_put_string(json, "trust", json_trusts[shown->frame->trust]);
    if (site->image) {
        json_put_integer(json, "image", (int64_t)rendering->image_numbers[site->image->index]);
        json_put_address(json, "offset", site->offset);
    }
    json_put_string(json, "function", frame_call(shown->frame)->function);
    json_put_string(json, "file", frame_call(shown->frame)->file);
    json_put_nonzero(json, "line", frame_call(shown->frame)->line);
    json_put_nonzero(json, "column", frame_call(shown->frame)->column);
    json_put_flag(json, "inlined", shown->frame->inlined && !key);
    json_put_flag(json, "signal_return", site->is_signal_return);
    json_close_object(json);
}

static void write_frames(const struct rendering *rendering, const struct stack *stack)
{
    json_open_array(rendering->json, "frames");
    struct frame_walk walk;
    view_walk(rendering->view, stack, &walk);
    for (struct shown_frame shown; frame_walk_next(&walk, &shown);)
        write_frame(rendering, NULL, &shown);
    json_close_array(rendering->json);
}

static void write_registers(struct json_writer *json, const struct report_thread *thread)
{
    json_open_object(json, "registers");
    for (size_t i = 0; i < thread->register_count; i++) {
        json_open_object(json, thread->registers[i].name);
        write_judged(json, "value", thread->registers[i].value, &thread->registers[i].verdict);
        json_put_string(json, "points_to", thread->registers[i].points_to);
        json_put_string(json, "memory", thread->registers[i].memory);
        json_close_object(json);
    }
    json_close_object(json);
}

static void write_threads(const struct rendering *rendering)
{
    struct json_writer *json = rendering->json;
    json_open_array(json, "threads");
    for (size_t i = 0; i < view_thread_count(rendering->view); i++) {
        const struct report_thread *thread = rendering->view->report->threads[i];
        json_open_object(json, NULL);
        json_put_integer(json, "tid", thread->tid);
        json_put_string(json, "name", thread->name);
        json_put_flag(json, "crashed", thread->crashed);
        json_put_nonzero(json, "waits_for", thread->waits_for);
        struct shown_frame origin = {.frame = stack_origin(&thread->origin)};
        if (origin.frame)
            write_frame(rendering, "started_by", &origin);
        if (view_shows_registers(rendering->view, thread))
            write_registers(json, thread);
        write_frames(rendering, &thread->stack);
        json_close_object(json);
    }
    json_close_array(json);
}

static void write_annotations(struct json_writer *json, const struct report *report)
{
    if (!report->annotation_count)
        return;
    json_open_object(json, "annotations");
    for (size_t i = 0; i < report->annotation_count; i++)
        json_put_string(json, report->annotations[i].key, report->annotations[i].value);
    json_close_object(json);
}

static void write_journal(const struct rendering *rendering, const struct report_journal *journal)
{
    struct json_writer *json = rendering->json;
    json_open_object(json, NULL);
    json_put_string(json, "name", journal->name);
    json_put_nonzero(json, "omitted", journal->omitted);
    json_open_array(json, "entries");
    for (size_t i = 0; i < journal->entry_count; i++) {
        json_open_object(json, NULL);
        json_put_integer(json, "number", journal->entries[i].number);
        json_put_string(json, "label", journal->entries[i].label);
        json_put_integer(json, "tid", journal->entries[i].tid);
        write_frames(rendering, &journal->entries[i].stack);
        json_put_flag(json, "cut", journal->entries[i].is_cut);
        json_close_object(json);
    }
    json_close_array(json);
    json_close_object(json);
}

static void write_journals(const struct rendering *rendering)
{
    const struct report *report = rendering->view->report;
    if (!report->journal_count)
        return;
    json_open_array(rendering->json, "journals");
    for (size_t i = 0; i < report->journal_count; i++)
        write_journal(rendering, &report->journals[i]);
    json_close_array(rendering->json);
}

static void write_images(struct json_writer *json, const struct report *report, const bool *listed)
{
    json_open_array(json, "images");
    for (size_t i = 0; i < report->image_count; i++) {
        if (!listed[i])
            continue;
        json_open_object(json, NULL);
        json_put_string(json, "path", report->images[i]->path);
        json_put_string(json, "build_id", report->images[i]->build_id);
        json_put_address(json, "base", report->images[i]->base);
        json_close_object(json);
    }
    json_close_array(json);
}

static void write_notes(struct json_writer *json, const struct report *report)
{
    if (!report->notes.count)
        return;
    json_open_array(json, "notes");
    for (size_t i = 0; i < report->notes.count; i++) {
        json_open_object(json, NULL);
        json_put_string(json, "code", note_code_names[report->notes.all[i].code]);
        json_put_string(json, "text", report->notes.all[i].text);
        json_close_object(json);
    }
    json_close_array(json);
}

/* A report that was read back keeps the fields that the model has no place for. */
static void write_other_fields(struct json_writer *json, struct json *source)
{
    static const char *const modelled[] = {
        "inquest",    "schema",      "kind",
        "timestamp",  "hostname",    "architecture",
        "elapsed_ms", "incomplete",  "process",
        "signal",     "threads",     "images",
        "notes",      "cause",       "abort_message",
        "exception",  "fingerprint", "fingerprint_basis",
        "stall",      "annotations", "journals",
    };
    for (size_t i = 0; source && i < json_length(source); i++) {
        size_t known = 0;
        while (known < COUNT_OF(modelled) && strcmp(modelled[known], json_key(source, i)) != 0)
            known++;
        if (known == COUNT_OF(modelled))
            json_put_tree(json, json_key(source, i), json_element(source, i));
    }
}

void json_render(const struct view *view, struct buffer *into)
{
    const struct report *report = view->report;
    AUTO_FREE bool *listed = view_listed_images(view);
    AUTO_FREE size_t *image_numbers = alloc_zeroed(report->image_count, sizeof *image_numbers);
    for (size_t i = 1; i < report->image_count; i++)
        image_numbers[i] = image_numbers[i - 1] + listed[i - 1];

    CLEANUP(json_writer_deinit) struct json_writer json;
    json_writer_init(&json, into);
    json.sanitizes = view->options.sanitize;
    json_open_object(&json, NULL);
    json_put_string(&json, "inquest", report->release ? report->release : INQUEST_VERSION);
    json_put_integer(&json, "schema", REPORT_SCHEMA);
    json_put_string(&json, "kind", json_report_kinds[report->kind]);
    json_put_string(&json, "timestamp", report->timestamp);
    json_put_string(&json, "hostname", report->hostname);
    json_put_string(&json, "architecture", report->architecture);
    json_put_integer(&json, "elapsed_ms", report->elapsed_ms);
    json_put_flag(&json, "incomplete", report->notes.incomplete);
    write_process(&json, report);
    write_signal(&json, &report->signal);
    write_diagnosis(&json, report);
    struct rendering rendering = {view, &json, image_numbers};
    write_threads(&rendering);
    write_images(&json, report, listed);
    heap_json_write(&json, report, view->write_heap_graph, view->heap_graph);
    write_annotations(&json, report);
    write_journals(&rendering);
    write_other_fields(&json, report->source);
    write_notes(&json, report);
    json_close_object(&json);
    buffer_add(into, "\n");
}
