/* What the program has recorded through our API: annotations and task journals. */
#pragma once

#include "backtracer/base/address_table.h"
#include "backtracer/base/deadline.h"
#include "backtracer/base/notes.h"
#include "backtracer/target/target.h"

enum {
    ANNOTATIONS_MAX = 64,
    JOURNALS_MAX = 32,
};

/* Calls `found` up to ANNOTATIONS_MAX times. */
void annotations_read(struct target *target, struct notes *notes,
                      void (*found)(void *argument, const char *key, const char *value),
                      void *argument);

struct journal_entry {
    int64_t number;
    int32_t tid;
    const char *label;
    const uint64_t *addresses; /* as inquest_capture() gives them */
    size_t address_count;
    bool is_cut;
};

struct journal {
    const char *name;
    struct journal_entry *entries; /* oldest first */
    size_t entry_count;
    int64_t omitted;
};

bool journal_read(struct target *target, uint64_t address, struct journal *journal,
                  struct arena *arena, struct notes *notes);

/* The addresses of those that the threads in `tids` marked last. Returns how many there are. */
size_t journals_find_held(struct target *target, const struct address_table *tids,
                          struct deadline deadline, struct notes *notes,
                          uint64_t addresses[JOURNALS_MAX]);
