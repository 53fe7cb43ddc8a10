#include "backtracer/report/json/report_json.h"

#include <string.h>

#include "backtracer/base/alloc.h"
#include "backtracer/report/identity/culprit.h"
#include "backtracer/report/json/activity.h"
#include "backtracer/report/json/document.h"
#include "protocol/version.h"

static int64_t frame_limit(const struct document *document)
{
    return document->view ? document->view->options.limit : OPTION_UNLIMITED;
}

static void describe_process(struct fields *outer, struct report *report)
{
    struct fields fields;
    if (!fields_open(&fields, outer, "process", true))
        return;
    FIELD_INTEGER(&fields, "pid", &report->pid);
    field_text(&fields, "name", &report->process_name);
    field_text(&fields, "executable", &report->executable);
    fields_close(&fields);
}

static void describe_registers(const struct document *document, struct fields *outer,
                               struct report_thread *thread)
{
    struct fields all, one;
    if (outer->writer && thread->register_count && !view_shows_registers(document->view, thread)) {
        field_drop(outer, "registers");
        return;
    }
    if (field_copy(outer, "registers") ||
        !fields_open(&all, outer, "registers", thread->register_count))
        return;
    if (fields_are_read(&all))
        thread->registers =
            arena_alloc(all.arena, json_length(all.stored) * sizeof *thread->registers);
    for (size_t i = 0; i < json_length(all.stored); i++)
        thread->registers[thread->register_count++].name = json_key(all.stored, i);
    for (size_t i = 0; i < thread->register_count; i++) {
        struct report_register *reported = &thread->registers[i];
        if (fields_are_read(&all))
            one = (struct fields){.stored = json_element(all.stored, i)};
        else if (!fields_open(&one, &all, reported->name, true))
            continue;
        describe_judged(&one, "value", &reported->value, &reported->verdict);
        field_text(&one, "points_to", &reported->points_to);
        field_text(&one, "memory", &reported->memory);
        fields_close(&one);
    }
    fields_close(&all);
}

static void describe_threads(const struct document *document, struct fields *outer)
{
    struct report *report = document->report;
    struct fields list, fields;
    if (!fields_open_list(&list, outer, "threads", true))
        return;
    size_t count = list.writer ? view_thread_count(document->view) : json_length(list.stored);
    for (size_t i = 0; i < count; i++) {
        struct report_thread *thread =
            list.writer ? report->threads[i] : report_add_thread(report, 0, NULL);
        if (!fields_open_element(&fields, &list, json_element(list.stored, i)))
            continue;
        fields.is_completed = json_member(fields.stored, "frames", JSON_IS_ARRAY);
        FIELD_INTEGER(&fields, "tid", &thread->tid);
        field_text(&fields, "name", &thread->name);
        field_flag(&fields, "crashed", &thread->crashed);
        field_text(&fields, "script_name", &thread->script_name);
        field_text(&fields, "task", &thread->task);
        field_flag(&fields, "holds_interpreter_lock", &thread->holds_interpreter_lock);
        describe_activity(&fields, thread);
        FIELD_NONZERO(&fields, "waits_for", &thread->waits_for);
        field_flag(&fields, "waits_for_monitor", &thread->waits_for_monitor);
        describe_origin(document, &fields, "started_by", &thread->origin);
        describe_registers(document, &fields, thread);
        describe_stack(document, &fields, "frames", &thread->stack, frame_limit(document));
        fields_close(&fields);
    }
    fields_close_list(&list);
}

/* A build ID becomes part of paths and URLs. */
static const char *checked_build_id(struct report *report, const char *text)
{
    if (!text || !*text || text[strspn(text, "0123456789abcdefABCDEF")])
        return NULL;
    char *lowered = arena_string(&report->arena, text);
    for (char *at = lowered; *at; at++)
        *at |= 'a' - 'A';
    return lowered;
}

static void describe_package(struct fields *outer, struct report_package *package)
{
    struct fields fields;
    if (!fields_open(&fields, outer, "package", package->name))
        return;
    field_text(&fields, "name", &package->name);
    field_text(&fields, "version", &package->version);
    fields_close(&fields);
}

static void describe_images(const struct document *document, struct fields *outer)
{
    struct report *report = document->report;
    struct fields list, fields;
    if (!fields_open_list(&list, outer, "images", true))
        return;
    for (size_t i = 0; i < MAX(report->image_count, json_length(list.stored)); i++) {
        struct report_image *image = list.writer ? report->images[i] : report_add_image(report, "");
        if ((document->view && document->image_numbers[i] < 0) ||
            !fields_open_element(&fields, &list, json_element(list.stored, i)))
            continue;
        fields.is_fixed = true;
        fields.is_completed = json_string_of(fields.stored, "path");
        field_text(&fields, "path", &image->path);
        field_text(&fields, "build_id", &image->build_id);
        field_address(&fields, "base", &image->base);
        FIELD_NONZERO(&fields, "size", &image->size);
        describe_package(&fields, &image->package);
        FIELD_WORD(&fields, "runtime", &image->runtime, script_language_names, SCRIPT_NONE);
        fields_close(&fields);
        if (fields_are_read(&list))
            image->build_id = checked_build_id(report, image->build_id);
    }
    fields_close_list(&list);
}

static void describe_annotations(struct fields *outer, struct report *report)
{
    struct fields all;
    if (field_copy(outer, "annotations") ||
        !fields_open(&all, outer, "annotations", report->annotation_count))
        return;
    if (fields_are_read(&all))
        report->annotations =
            arena_alloc(all.arena, json_length(all.stored) * sizeof *report->annotations);
    for (size_t i = 0; i < json_length(all.stored); i++) {
        struct report_annotation read = {json_key(all.stored, i),
                                         json_text(json_element(all.stored, i))};
        if (read.value)
            report->annotations[report->annotation_count++] = read;
    }
    for (size_t i = 0; all.writer && i < report->annotation_count; i++)
        field_text(&all, report->annotations[i].key, &report->annotations[i].value);
    fields_close(&all);
}

static void describe_entries(const struct document *document, struct fields *outer,
                             struct report_journal *journal)
{
    struct fields list, fields;
    if (!fields_open_list(&list, outer, "entries", !outer->stored))
        return;
    if (fields_are_read(&list))
        journal->entries =
            arena_alloc(list.arena, json_length(list.stored) * sizeof *journal->entries);
    for (size_t i = 0; i < MAX(journal->entry_count, json_length(list.stored)); i++) {
        struct report_entry *entry = &journal->entries[i];
        if (fields_are_read(&list))
            journal->entries[journal->entry_count++].label = "";
        if (fields_open_element(&fields, &list, json_element(list.stored, i))) {
            fields.is_fixed = true;
            FIELD_INTEGER(&fields, "number", &entry->number);
            field_text(&fields, "label", &entry->label);
            FIELD_INTEGER(&fields, "tid", &entry->tid);
            describe_stack(document, &fields, "frames", &entry->stack, frame_limit(document));
            field_flag(&fields, "cut", &entry->is_cut);
            fields_close(&fields);
        }
        if (fields_are_read(&list))
            entry->number = MAX(entry->number, (int64_t)i + 1);
    }
    fields_close_list(&list);
}

static void describe_journals(const struct document *document, struct fields *outer)
{
    struct report *report = document->report;
    struct fields list, fields;
    if (!fields_open_list(&list, outer, "journals", report->journal_count))
        return;
    if (fields_are_read(&list))
        report->journals =
            arena_alloc(list.arena, json_length(list.stored) * sizeof *report->journals);
    for (size_t i = 0; i < MAX(report->journal_count, json_length(list.stored)); i++) {
        struct report_journal *journal = &report->journals[i];
        if (fields_are_read(&list))
            report->journals[report->journal_count++].name = "";
        if (!fields_open_element(&fields, &list, json_element(list.stored, i)))
            continue;
        fields.is_fixed = true;
        field_text(&fields, "name", &journal->name);
        FIELD_NONZERO(&fields, "omitted", &journal->omitted);
        describe_entries(document, &fields, journal);
        fields_close(&fields);
        if (fields_are_read(&list))
            journal->omitted = MAX(journal->omitted, 0);
    }
    fields_close_list(&list);
}

static void describe_notes(struct fields *outer, struct notes *notes)
{
    struct fields list, fields;
    size_t stored_count = json_length(json_member(outer->stored, "notes", JSON_IS_ARRAY));
    if (outer->writer && stored_count && stored_count <= NOTES_MAX && !notes->count) {
        field_drop(outer, "notes"); /* all were made good */
        return;
    }
    if (!fields_open_list(&list, outer, "notes", notes->count))
        return;
    for (size_t i = 0; fields_are_read(&list) && i < MIN(stored_count, NOTES_MAX); i++)
        notes->all[notes->count++] =
            (struct note){NOTE_UNKNOWN, "", .stored = json_element(list.stored, i)};
    for (struct note *note = notes->all; note < notes->all + notes->count; note++) {
        if (!fields_open_element(&fields, &list, note->stored))
            continue;
        FIELD_WORD(&fields, "code", &note->code, note_code_names, NOTE_UNKNOWN);
        field_text(&fields, "text", &note->text);
        field_text(&fields, "image", &note->image);
        fields_close(&fields);
    }
    for (size_t i = NOTES_MAX; list.writer && i < stored_count; i++)
        json_put_tree(list.writer, NULL, json_element(list.stored, i));
    fields_close_list(&list);
}

static void describe_report(const struct document *document, struct fields *fields)
{
    struct report *report = document->report;
    field_text(fields, "inquest",
               report->source ? &report->writer_version : &(const char *){INQUEST_VERSION});
    fields->is_completed = true;
    FIELD_INTEGER(fields, "schema", &(int32_t){REPORT_SCHEMA});
    FIELD_WORD(fields, "kind", &report->kind, report_kind_names, REPORT_CRASH);
    field_text(fields, "id", &report->id);
    field_text(fields, "service", &report->service);
    field_text(fields, "release", &report->release);
    field_text(fields, "environment", &report->environment);
    field_text(fields, "timestamp", &report->timestamp);
    field_text(fields, "hostname", &report->hostname);
    field_text(fields, "architecture", &report->architecture);
    FIELD_INTEGER(fields, "elapsed_ms", &report->elapsed_ms);
    field_flag(fields, "incomplete", &report->notes.incomplete);
    describe_process(fields, report);
    describe_signal(fields, &report->signal);
    /* Frames refer to images, which are read before them but written after. */
    if (fields_are_read(fields))
        describe_images(document, fields);
    describe_diagnosis(document, fields);
    describe_memory(fields, &report->memory);
    describe_threads(document, fields);
    if (fields->writer)
        describe_images(document, fields);
    describe_heap(document, fields);
    describe_annotations(fields, report);
    describe_journals(document, fields);
    describe_notes(fields, &report->notes);
    fields_close(fields);
}

const char *report_read(struct report *report, struct json *tree)
{
    if (!json_member(tree, "schema", JSON_IS_NUMBER))
        return "has a schema that is not a number";
    if (json_integer_of(tree, "schema") != REPORT_SCHEMA)
        return "has a schema that this release does not know; use a later one";
    if (!json_member(tree, "threads", JSON_IS_ARRAY))
        return "has no list of threads";
    report->source = tree;
    describe_report(&(struct document){report}, &(struct fields){NULL, tree, &report->arena});
    migrate_report(report);
    return NULL;
}

void json_render(const struct view *view, struct buffer *into)
{
    struct report *report = (struct report *)view->report;
    AUTO_FREE bool *listed = view_listed_images(view);
    AUTO_FREE int64_t *image_numbers = alloc_zeroed(report->image_count, sizeof *image_numbers);
    for (size_t i = 0, count = 0; i < report->image_count; i++)
        image_numbers[i] = listed[i] ? (int64_t)count++ : -1;

    CLEANUP(json_writer_deinit) struct json_writer json;
    json_writer_init(&json, into);
    json.sanitizes = view->options.sanitize;
    json_open_object(&json, NULL);
    describe_report(&(struct document){report, view, image_numbers, report_culprit(report)},
                    &(struct fields){&json, report->source});
    buffer_add(into, "\n");
}
