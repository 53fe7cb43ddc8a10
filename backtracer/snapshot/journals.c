/* Task journals: finding those that the report's threads hold, and reading one. */
#include "backtracer/snapshot/capture.h"

#include "protocol/api_records.h"

enum {
    JOURNALS_MAX = 32
};

struct search {
    struct address_table tids;
    size_t found; /* of which `latest` has up to JOURNALS_MAX */
    struct held_journal {
        uint64_t holder;
        uint64_t address;
    } latest[JOURNALS_MAX];
};

static void note_unreadable(struct report *report)
{
    notes_add(&report->notes, NOTE_RECORDS_UNREADABLE, "some journals cannot be read");
}

static void add_entry(struct capture *capture, struct report_journal *journal,
                      const struct wire_entry *wire)
{
    struct report_entry *entry = &journal->entries[journal->entry_count++];
    entry->number = (int64_t)wire->number;
    entry->tid = MAX(wire->mark.tid, 0);
    entry->is_cut = wire->mark.frame_count > WIRE_ENTRY_FRAMES;
    entry->label = arena_substring(&capture->report->arena, wire->mark.label, WIRE_LABEL_SIZE - 1);
    for (size_t i = 0; i < MIN(wire->mark.frame_count, WIRE_ENTRY_FRAMES); i++)
        capture_push_address(capture, &entry->stack, wire->mark.frames[i]);
}

static int compare_numbers(const void *left, const void *right)
{
    uint64_t one = ((const struct wire_entry *)left)->number;
    uint64_t other = ((const struct wire_entry *)right)->number;
    return COMPARE(one, other);
}

void capture_journal_at(struct capture *capture, uint64_t address)
{
    struct target *target = capture->process.target;
    struct wire_journal wire;
    struct wire_journal again;
    if (!target_read(target, address, &wire, sizeof wire) ||
        !target_read(target, address, &again, sizeof again) || wire.marks > INT64_MAX) {
        note_unreadable(capture->report);
        return;
    }
    for (size_t i = 0; i < WIRE_JOURNAL_ENTRIES; i++) {
        if (wire.entries[i].number != again.entries[i].number)
            wire.entries[i].number = 0;
    }
    qsort(wire.entries, WIRE_JOURNAL_ENTRIES, sizeof *wire.entries, compare_numbers);

    wire.name[sizeof wire.name - 1] = '\0';
    struct report_journal *journal =
        report_add_journal(capture->report, wire.name, WIRE_JOURNAL_ENTRIES);
    uint64_t previous = 0;
    for (size_t i = 0; i < WIRE_JOURNAL_ENTRIES && wire.entries[i].number <= wire.marks; i++) {
        if (wire.entries[i].number > previous)
            add_entry(capture, journal, &wire.entries[i]);
        previous = wire.entries[i].number;
    }
    journal->omitted = (int64_t)(wire.marks - journal->entry_count);
}

static void keep_if_recent(struct search *search, struct held_journal held)
{
    size_t at = MIN(search->found, JOURNALS_MAX);
    search->found++;
    for (; at && search->latest[at - 1].holder < held.holder; at--) {
        if (at < JOURNALS_MAX)
            search->latest[at] = search->latest[at - 1];
    }
    if (at < JOURNALS_MAX)
        search->latest[at] = held;
}

/* Backwards, since the later ones tend to be the more recent, and then few need to be moved. */
static void search_slab(struct search *search, struct capture *capture, uint64_t slab)
{
    uint64_t holders[WIRE_SLAB_JOURNALS];
    if (!target_read(capture->process.target, slab, holders, sizeof holders)) {
        note_unreadable(capture->report);
        return;
    }
    for (size_t i = WIRE_SLAB_JOURNALS; i--;) {
        uint64_t tid = holders[i] % (1 << WIRE_HOLDER_TID_BITS);
        uint64_t offset = offsetof(struct wire_slab, journals) + i * sizeof(struct wire_journal);
        if (tid && address_table_get(&search->tids, tid))
            keep_if_recent(search, (struct held_journal){holders[i], slab + offset});
    }
}

static void search_deinit(struct search *search)
{
    address_table_deinit(&search->tids);
}

void capture_held_journals(struct capture *capture)
{
    struct target *target = capture->process.target;
    struct report *report = capture->report;
    uint64_t slabs[WIRE_SLABS];
    if (!target->context.journal_slabs)
        return;
    if (!target_read(target, target->context.journal_slabs, slabs, sizeof slabs)) {
        note_unreadable(report);
        return;
    }
    CLEANUP(search_deinit) struct search search = {0};
    for (size_t i = 0; i < report->thread_count && (!i || report->kind == REPORT_DUMP); i++)
        address_table_put(&search.tids, (uint32_t)report->threads[i]->tid, report->threads[i]);
    for (size_t i = WIRE_SLABS; i--;) {
        if (slabs[i] && deadline_passed(capture->deadline)) {
            report->notes.incomplete = true;
            notes_add(&report->notes, NOTE_DEADLINE, "there was no time to search every journal");
            break;
        }
        if (slabs[i])
            search_slab(&search, capture, slabs[i]);
    }
    for (size_t i = 0; i < MIN(search.found, JOURNALS_MAX); i++)
        capture_journal_at(capture, search.latest[i].address);
    if (search.found > JOURNALS_MAX) {
        report->notes.incomplete = true;
        notes_add(&report->notes, NOTE_LIMIT,
                  "of %zu journals held, only the %d marked last are shown", search.found,
                  JOURNALS_MAX);
    }
}
