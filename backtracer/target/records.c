#include "backtracer/target/records.h"

#include <string.h>

#include "backtracer/base/alloc.h"
#include "protocol/api_records.h"

enum {
    REREADS_MAX = 16
};

_Static_assert((int)WIRE_ANNOTATIONS <= (int)ANNOTATIONS_MAX, "they all fit");

static const char *value_of(const struct wire_annotation *slot)
{
    return slot->values[slot->revision % 2];
}

static bool agree(const struct wire_annotation *one, const struct wire_annotation *other)
{
    return one->is_set == other->is_set && memcmp(one->key, other->key, sizeof one->key) == 0 &&
           memcmp(value_of(one), value_of(other), WIRE_VALUE_SIZE) == 0;
}

/* False if a thread that is still running has changed it between every two reads. */
static bool settle(struct target *target, uint64_t address, struct wire_annotation *slot,
                   struct wire_annotation *again)
{
    for (int reread = 0; !agree(slot, again); reread++) {
        struct memory_read reads[] = {{address, sizeof *slot, slot},
                                      {address, sizeof *slot, again}};
        if (reread == REREADS_MAX)
            return false;
        target->ops->read(target, reads, COUNT_OF(reads));
    }
    return true;
}

void annotations_read(struct target *target, struct notes *notes,
                      void (*found)(void *argument, const char *key, const char *value),
                      void *argument)
{
    uint64_t address = target->hook.annotations;
    if (!address)
        return;
    AUTO_FREE struct wire_annotation *table = alloc_zeroed(WIRE_ANNOTATIONS, 2 * sizeof *table);
    struct wire_annotation *again = table + WIRE_ANNOTATIONS;
    if (!target_read(target, address, table, WIRE_ANNOTATIONS * sizeof *table) ||
        !target_read(target, address, again, WIRE_ANNOTATIONS * sizeof *table)) {
        notes_add(notes, NOTE_RECORDS_UNREADABLE, "the annotations cannot be read");
        return;
    }
    for (size_t i = 0; i < WIRE_ANNOTATIONS; i++) {
        if (!settle(target, address + i * sizeof *table, &table[i], &again[i])) {
            notes_add(notes, NOTE_RECORDS_UNREADABLE, "an annotation changed too fast to be read");
        } else if (table[i].is_set) {
            char *value = table[i].values[table[i].revision % 2];
            table[i].key[WIRE_KEY_SIZE - 1] = value[WIRE_VALUE_SIZE - 1] = '\0';
            found(argument, table[i].key, value);
        }
    }
}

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
