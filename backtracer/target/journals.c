#include "backtracer/target/records.h"

#include "protocol/api_records.h"

struct search {
    const struct address_table *tids;
    size_t found; /* of which `latest` has up to JOURNALS_MAX */
    struct held_journal {
        uint64_t holder;
        uint64_t address;
    } latest[JOURNALS_MAX];
};

static void note_unreadable(struct notes *notes)
{
    notes_add(notes, NOTE_RECORDS_UNREADABLE, "some journals cannot be read");
}

static struct journal_entry entry_of(const struct wire_entry *wire, struct arena *arena)
{
    return (struct journal_entry){
        .number = (int64_t)wire->number,
        .tid = MAX(wire->mark.tid, 0),
        .label = arena_substring(arena, wire->mark.label, WIRE_LABEL_SIZE - 1),
        .addresses = wire->mark.frames,
        .address_count = MIN(wire->mark.frame_count, WIRE_ENTRY_FRAMES),
        .is_cut = wire->mark.frame_count > WIRE_ENTRY_FRAMES,
    };
}

static int compare_numbers(const void *left, const void *right)
{
    uint64_t one = ((const struct wire_entry *)left)->number;
    uint64_t other = ((const struct wire_entry *)right)->number;
    return COMPARE(one, other);
}

bool journal_read(struct target *target, uint64_t address, struct journal *journal,
                  struct arena *arena, struct notes *notes)
{
    struct wire_journal *wire = arena_alloc(arena, sizeof *wire);
    struct wire_journal again;
    if (!target_read(target, address, wire, sizeof *wire) ||
        !target_read(target, address, &again, sizeof again) || wire->marks > INT64_MAX) {
        note_unreadable(notes);
        return false;
    }
    for (size_t i = 0; i < WIRE_JOURNAL_ENTRIES; i++) {
        if (wire->entries[i].number != again.entries[i].number)
            wire->entries[i].number = 0;
    }
    qsort(wire->entries, WIRE_JOURNAL_ENTRIES, sizeof *wire->entries, compare_numbers);

    wire->name[sizeof wire->name - 1] = '\0';
    *journal = (struct journal){
        wire->name, arena_alloc(arena, WIRE_JOURNAL_ENTRIES * sizeof *journal->entries)};
    uint64_t previous = 0;
    for (size_t i = 0; i < WIRE_JOURNAL_ENTRIES && wire->entries[i].number <= wire->marks; i++) {
        if (wire->entries[i].number > previous)
            journal->entries[journal->entry_count++] = entry_of(&wire->entries[i], arena);
        previous = wire->entries[i].number;
    }
    journal->omitted = (int64_t)(wire->marks - journal->entry_count);
    return true;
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
static void search_slab(struct search *search, struct target *target, uint64_t slab,
                        struct notes *notes)
{
    uint64_t holders[WIRE_SLAB_JOURNALS];
    if (!target_read(target, slab, holders, sizeof holders)) {
        note_unreadable(notes);
        return;
    }
    for (size_t i = WIRE_SLAB_JOURNALS; i--;) {
        uint64_t tid = holders[i] % (1 << WIRE_HOLDER_TID_BITS);
        uint64_t offset = offsetof(struct wire_slab, journals) + i * sizeof(struct wire_journal);
        if (tid && address_table_get(search->tids, tid))
            keep_if_recent(search, (struct held_journal){holders[i], slab + offset});
    }
}

size_t journals_find_held(struct target *target, const struct address_table *tids,
                          struct deadline deadline, struct notes *notes,
                          uint64_t addresses[JOURNALS_MAX])
{
    uint64_t slabs[WIRE_SLABS];
    if (!target->hook.journal_slabs)
        return 0;
    if (!target_read(target, target->hook.journal_slabs, slabs, sizeof slabs)) {
        note_unreadable(notes);
        return 0;
    }
    struct search search = {tids};
    for (size_t i = WIRE_SLABS; i--;) {
        if (slabs[i] && deadline_passed(deadline)) {
            notes->incomplete = true;
            notes_add(notes, NOTE_DEADLINE, "there was no time to search every journal");
            break;
        }
        if (slabs[i])
            search_slab(&search, target, slabs[i], notes);
    }
    for (size_t i = 0; i < MIN(search.found, JOURNALS_MAX); i++)
        addresses[i] = search.latest[i].address;
    if (search.found > JOURNALS_MAX) {
        notes->incomplete = true;
        notes_add(notes, NOTE_LIMIT, "of %zu journals held, only the %d marked last are shown",
                  search.found, JOURNALS_MAX);
    }
    return MIN(search.found, JOURNALS_MAX);
}
