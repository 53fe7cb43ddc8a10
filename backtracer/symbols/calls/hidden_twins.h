/*
 * Functions that mold has folded away, symbol and all.
 *
 * Their entries in the DWARF are moved to address 0, like those of unused code. Only their lines
 * go to the code that was kept. So several sequences of lines start at such code, and the first
 * row of each tells whose it is.
 */
#pragma once

#include "backtracer/symbols/dwarf/source_lookup.h"

enum {
    HIDDEN_TWINS_MAX = 64
};

/* Where in .debug_line each sequence starts. Starts zeroed, and is filled in at its first use. */
struct sequence_starts {
    struct sequence_start *all;
    size_t count, capacity;
    bool is_read;
};

struct hidden_twin {
    struct source_unit *unit;
    struct dwarf_entry entry;
    const char *name;
    bool is_dropped; /* or else it is the one that was kept */
};

struct hidden_twins {
    struct hidden_twin all[HIDDEN_TWINS_MAX];
    size_t count;
};

/*
 * The functions that may own the code at `start`, whether or not they have a symbol. None if only
 * one has lines there. Those of one size that are declared on one line cannot be told apart.
 */
void hidden_twins_find(struct hidden_twins *found, struct source_lookup *source,
                       struct sequence_starts *starts, uint64_t start);

void sequence_starts_deinit(struct sequence_starts *starts);
