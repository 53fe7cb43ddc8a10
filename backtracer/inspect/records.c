/* Puts the program's annotations and task journals into the report. */
#include <string.h>

#include "backtracer/inspect/inspection.h"
#include "backtracer/target/records.h"

static void add_annotation(void *argument, const char *key, const char *value)
{
    struct report *report = argument;
    if (!report->annotations)
        report->annotations =
            arena_alloc(&report->arena, ANNOTATIONS_MAX * sizeof *report->annotations);
    struct report_annotation annotation = {arena_string(&report->arena, key),
                                           arena_string(&report->arena, value)};
    size_t at = report->annotation_count++;
    for (; at && strcmp(report->annotations[at - 1].key, key) > 0; at--)
        report->annotations[at] = report->annotations[at - 1];
    report->annotations[at] = annotation;
}

void inspect_annotations(struct inspection *inspection)
{
    annotations_read(inspection->process->target, &inspection->report->notes, add_annotation,
                     inspection->report);
}

static void add_journal(struct inspection *inspection, uint64_t address)
{
    struct report *report = inspection->report;
    struct journal read;
    if (!journal_read(inspection->process->target, address, &read, &report->arena, &report->notes))
        return;
    struct report_entry *entries = arena_alloc(&report->arena, read.entry_count * sizeof *entries);
    struct report_journal *journal = &report->journals[report->journal_count++];
    *journal = (struct report_journal){read.name, entries, .omitted = read.omitted};
    for (size_t i = 0; i < read.entry_count; i++) {
        const struct journal_entry *mark = &read.entries[i];
        struct report_entry *entry = &journal->entries[journal->entry_count++];
        *entry = (struct report_entry){
            .number = mark->number, .label = mark->label, .tid = mark->tid, .is_cut = mark->is_cut};
        for (size_t frame = 0; frame < mark->address_count; frame++)
            sites_push_captured(inspection, &entry->stack, mark->addresses[frame]);
    }
}

void inspect_journals(struct inspection *inspection)
{
    struct target *target = inspection->process->target;
    struct report *report = inspection->report;
    report->journals = arena_alloc(&report->arena, JOURNALS_MAX * sizeof *report->journals);
    if (target->event.kind == EVENT_JOURNAL) {
        add_journal(inspection, target->event.subject.address);
        return;
    }
    CLEANUP(address_table_deinit) struct address_table tids = {0};
    for (size_t i = 0; i < report->thread_count && (!i || report->kind == REPORT_DUMP); i++)
        address_table_put(&tids, (uint32_t)report->threads[i]->tid, report->threads[i]);
    uint64_t addresses[JOURNALS_MAX];
    size_t count = journals_find_held(target, &tids, inspection->snapshot->deadline, &report->notes,
                                      addresses);
    for (size_t i = 0; i < count; i++)
        add_journal(inspection, addresses[i]);
}
