/*
 * What `inquest index` stored for one build ID: copies of its debug files, readable at any place.
 *
 * A member stands in for the file that it was made from, path and all, so the lookup is the same
 * with and without the cache. A zeroed entry has no members. Reading a member can abandon the
 * guarded step (see checked_map.h).
 */
#pragma once

#include "backtracer/symbols/cache/cache_format.h"
#include "backtracer/symbols/results.h"

struct cache_entry {
    char *path;
    struct results *results; /* takes the notes */
    struct checked_map *map;
    struct reader contents, directory;
    /* The tables, once the debug file is in use. */
    struct reader branches, sequences, unit_headers, resumptions, landmarks;
};

/* Leaves it without members if there is no sound entry. Only a missing one gets no note. */
void cache_entry_open(struct cache_entry *entry, const char *directory, const char *build_id,
                      struct results *results);

/* False if the entry turned out to be corrupt and a step was abandoned over it. */
bool cache_entry_is_sound(const struct cache_entry *entry);

/* Returns the same, with a note if it is false. */
bool cache_entry_close(struct cache_entry *entry);

/* Checks and inflates it whole, so that no later read can abandon a step. */
void cache_entry_read_all(struct cache_entry *entry);

static inline bool cache_entry_has_members(const struct cache_entry *entry)
{
    return entry->directory.left != 0;
}

/* `unit_id` is 0 but for a split file. */
bool cache_entry_member(const struct cache_entry *entry, enum cache_role role, uint64_t unit_id,
                        struct elf_file *found);

/*
 * The member that stands for `at_hand`, which may be closed. If `at_hand` holds more, the entry
 * is stale: a note says so, and it has no members from then on.
 */
bool cache_entry_debug_file(struct cache_entry *entry, const struct elf_file *at_hand,
                            struct elf_file *found);
