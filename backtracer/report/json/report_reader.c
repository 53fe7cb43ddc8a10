#include "backtracer/report/json/report_reader.h"

#include <string.h>

#include "backtracer/base/json/tree.h"
#include "backtracer/output/json.h"
#include "backtracer/report/json/heap.h"
#include "backtracer/report/json/stack_reader.h"
#include "backtracer/report/json/verdict_reader.h"
#include "protocol/version.h"

static void read_signal(struct report_signal *signal, struct json *object)
{
    struct json *sender = json_member(object, "sender", JSON_IS_OBJECT);
    *signal = (struct report_signal){
        .number = (int)json_integer_of(object, "number"),
        .name = json_string_of(object, "name"),
        .code = json_string_of(object, "code"),
        .has_address = json_string_of(object, "address") || json_string_of(object, "withheld"),
        .address = json_address_of(object, "address"),
        .verdict = verdict_read(object),
        .access = json_string_of(object, "access"),
        .syscall = json_string_of(object, "syscall"),
        .has_sender = sender,
        .sender_pid = (int32_t)json_integer_of(sender, "pid"),
        .sender_uid = (uint32_t)json_integer_of(sender, "uid"),
        .sender_name = json_string_of(sender, "name"),
    };
}

static void read_diagnosis(struct report *report, struct json *tree)
{
    struct json *cause = json_member(tree, "cause", JSON_IS_OBJECT);
    struct json *exception = json_member(tree, "exception", JSON_IS_OBJECT);
    report->cause.kind = json_string_of(cause, "kind");
    report->cause.summary = json_string_of(cause, "summary");
    report->abort_message = json_string_of(tree, "abort_message");
    report->exception.type = json_string_of(exception, "type");
    report->exception.what = json_string_of(exception, "what");
    report->fingerprint = json_string_of(tree, "fingerprint");
    report->fingerprint_basis = json_string_of(tree, "fingerprint_basis");
    struct json *stall = json_member(tree, "stall", JSON_IS_OBJECT);
    report->stall =
        (struct report_stall){json_string_of(stall, "name"), json_integer_of(stall, "ms")};
}

/* A build ID becomes part of paths and URLs. */
static const char *read_build_id(struct report *report, struct json *object)
{
    const char *text = json_string_of(object, "build_id");
    if (!text || !*text || text[strspn(text, "0123456789abcdefABCDEF")])
        return NULL;
    char *lowered = arena_string(&report->arena, text);
    for (char *at = lowered; *at; at++)
        *at |= 'a' - 'A';
    return lowered;
}

static void read_images(struct report *report, struct json *list)
{
    for (size_t i = 0; i < json_length(list); i++) {
        struct json *object = json_element(list, i);
        const char *path = json_string_of(object, "path");
        struct report_image *image = report_add_image(report, path ? path : "");
        image->build_id = read_build_id(report, object);
        image->base = json_address_of(object, "base");
    }
}

static void read_registers(struct report *report, struct report_thread *thread, struct json *object)
{
    thread->register_count = json_length(object);
    thread->registers =
        arena_alloc(&report->arena, thread->register_count * sizeof *thread->registers);
    for (size_t i = 0; i < thread->register_count; i++) {
        thread->registers[i] = (struct report_register){
            .name = json_key(object, i),
            .value = json_address_of(json_element(object, i), "value"),
            .verdict = verdict_read(json_element(object, i)),
            .points_to = json_string_of(json_element(object, i), "points_to"),
            .memory = json_string_of(json_element(object, i), "memory"),
        };
    }
}

static void read_threads(struct report *report, struct json *list)
{
    for (size_t i = 0; i < json_length(list); i++) {
        struct json *object = json_element(list, i);
        struct report_thread *thread = report_add_thread(
            report, (int32_t)json_integer_of(object, "tid"), json_string_of(object, "name"));
        thread->crashed = json_flag_of(object, "crashed");
        thread->waits_for = (int32_t)json_integer_of(object, "waits_for");
        struct json *started_by = json_member(object, "started_by", JSON_IS_OBJECT);
        if (started_by)
            frame_read(report, &thread->origin, started_by);
        read_registers(report, thread, json_member(object, "registers", JSON_IS_OBJECT));
        stack_read(report, &thread->stack, json_member(object, "frames", JSON_IS_ARRAY));
    }
}

static void read_annotations(struct report *report, struct json *object)
{
    report->annotations =
        arena_alloc(&report->arena, json_length(object) * sizeof *report->annotations);
    for (size_t i = 0; i < json_length(object); i++) {
        struct json *value = json_element(object, i);
        if (json_text(value))
            report->annotations[report->annotation_count++] =
                (struct report_annotation){json_key(object, i), json_text(value)};
    }
}

static void read_journal(struct report *report, struct json *object)
{
    const char *name = json_string_of(object, "name");
    struct json *list = json_member(object, "entries", JSON_IS_ARRAY);
    struct report_journal *journal =
        report_add_journal(report, name ? name : "", json_length(list));
    journal->omitted = MAX(json_integer_of(object, "omitted"), 0);
    for (size_t i = 0; i < json_length(list); i++) {
        struct json *element = json_element(list, i);
        const char *label = json_string_of(element, "label");
        struct report_entry *entry = &journal->entries[journal->entry_count++];
        entry->number = MAX(json_integer_of(element, "number"), (int64_t)i + 1);
        entry->label = label ? label : "";
        entry->tid = (int32_t)json_integer_of(element, "tid");
        entry->is_cut = json_flag_of(element, "cut");
        stack_read(report, &entry->stack, json_member(element, "frames", JSON_IS_ARRAY));
    }
}

static void read_notes(struct report *report, struct json *list)
{
    for (size_t i = 0; i < json_length(list) && report->notes.count < NOTES_MAX; i++) {
        struct note note = {0, json_string_of(json_element(list, i), "text")};
        const char *code = json_string_of(json_element(list, i), "code");
        while (code && note.code < NOTE_UNKNOWN && strcmp(code, note_code_names[note.code]) != 0)
            note.code++;
        if (code && note.text)
            report->notes.all[report->notes.count++] = note;
    }
}

const char *report_read(struct report *report, struct json *tree)
{
    if (!json_member(tree, "schema", JSON_IS_NUMBER))
        return "has a schema that is not a number";
    if (json_integer_of(tree, "schema") != REPORT_SCHEMA)
        return "has a schema that this release does not know; use a later one";
    struct json *threads = json_member(tree, "threads", JSON_IS_ARRAY);
    if (!threads)
        return "has no list of threads";

    struct json *process = json_member(tree, "process", JSON_IS_OBJECT);
    report->source = tree;
    const char *kind = json_string_of(tree, "kind");
    for (enum report_kind known = 0; kind && known < COUNT_OF(json_report_kinds); known++) {
        if (strcmp(kind, json_report_kinds[known]) == 0)
            report->kind = known;
    }
    report->release = json_string_of(tree, "inquest");
    report->timestamp = json_string_of(tree, "timestamp");
    report->hostname = json_string_of(tree, "hostname");
    report->architecture = json_string_of(tree, "architecture");
    report->elapsed_ms = json_integer_of(tree, "elapsed_ms");
    report->notes.incomplete = json_flag_of(tree, "incomplete");
    report->pid = (int32_t)json_integer_of(process, "pid");
    report->process_name = json_string_of(process, "name");
    report->executable = json_string_of(process, "executable");
    read_signal(&report->signal, json_member(tree, "signal", JSON_IS_OBJECT));
    read_diagnosis(report, tree);
    heap_json_read(report, tree);
    read_images(report, json_member(tree, "images", JSON_IS_ARRAY));
    read_threads(report, threads);
    read_annotations(report, json_member(tree, "annotations", JSON_IS_OBJECT));
    struct json *journals = json_member(tree, "journals", JSON_IS_ARRAY);
    for (size_t i = 0; i < json_length(journals); i++)
        read_journal(report, json_element(journals, i));
    read_notes(report, json_member(tree, "notes", JSON_IS_ARRAY));
    return NULL;
}
