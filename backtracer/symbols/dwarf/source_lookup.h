/*
 * Files, lines and inlined calls from DWARF.
 *
 * One pass over .debug_info visits the units that hold an address, and ends at the last of them.
 * Names come afterwards, in a few rounds, since they can lie anywhere (see dwarf_file.h).
 */
#pragma once

#include "backtracer/symbols/dwarf/split_unit.h"
#include "backtracer/symbols/elf/symbol_table.h"

/* For a worker only: what it allocates is released by exiting. Set the first three members. */
struct source_lookup {
    const struct debug_search *search;
    const struct elf_file *debug_file;
    bool demangle;

    struct dwarf_file *file;
    struct elf_file shared;
    struct section index; /* .debug_aranges */
    struct split_units split_units;
    struct address_table units; /* those that have been opened, by offset */
    bool has_cut_names, has_far_names;
    bool is_corrupt;
    struct arena arena;
};

/* What the addresses in one unit share. */
struct source_unit {
    uint64_t offset;
    struct dwarf_entry root; /* the skeleton, if the unit is split */
    struct scope_tree tree;
    struct line_table lines;
    bool has_read_lines, has_bad_lines;
};

/* What is known about one address. */
struct source_finding {
    struct source_unit *unit; /* NULL if there is nothing */
    struct line_position position;
    struct scope *scope;
    bool is_sent;
};

void source_lookup_open(struct source_lookup *lookup);

/* Sends the notes on what fell short. */
void source_lookup_close(struct source_lookup *lookup);

/* What came out of a stream before it broke may be garbage too. */
bool source_lookup_is_sound(const struct source_lookup *lookup);

/* The result and `symbols` are parallel to `addresses`. */
struct source_finding *source_lookup_find(struct source_lookup *lookup,
                                          const struct address_list *addresses,
                                          const struct symbol_match *symbols);

/* The same for addresses that are known to be in `function`. Each finding has the unit. */
struct source_finding *source_lookup_within(struct source_lookup *lookup, struct source_unit *unit,
                                            struct dwarf_entry function,
                                            const struct address_list *addresses);

/* Opens one unit after another. `*cursor` starts at 0. NULL at the end. */
struct source_unit *source_lookup_next_unit(struct source_lookup *lookup, size_t *cursor);

/* Opens the unit whose table holds this offset in .debug_line, or gives NULL. */
struct source_unit *source_lookup_unit_of_lines(struct source_lookup *lookup, uint64_t offset);

/* An empty table if the unit has no sound one. */
const struct line_table *source_unit_lines(struct source_unit *unit);

/* Starts zeroed. */
struct source_round {
    int number;
    size_t pending;
    bool is_last; /* that is allowed */
};

/* True at first, and then for as long as the round before has left something new to be loaded. */
bool source_lookup_round(struct source_lookup *lookup, struct source_round *round);
