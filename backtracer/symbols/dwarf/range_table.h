/*
 * Tables in a cache entry that say which parts of a unit can hold an address.
 *
 * A big unit has megabytes of DIEs and line program, and an address needs one child of its root and
 * one sequence of its lines. A table holds no names or lines: it lets the usual readers skip the
 * parts in which they would find nothing. A unit that a table does not list is read whole.
 */
#pragma once

#include "backtracer/base/buffer.h"
#include "backtracer/symbols/dwarf/dwarf_file.h"

/* A table is an array of these, in the order of units and then of parts. The layout is released. */
struct range_row {
    uint64_t unit_offset;
    uint64_t start, end; /* addresses; a part may have several such ranges */
    uint64_t offset;     /* of a DIE in .debug_info, or of a part of a line program */
    uint64_t size;       /* of that part: a sequence, or a few kilobytes of one */
};

/* Parallel to the rows of sequences: the row of lines before the part, if it starts within one. */
struct range_resumption {
    uint64_t address;
    uint32_t is_known, file, line, column;
};

/* One child in every few kilobytes of a DIE's children, by offsets. In ascending order. */
struct range_landmark {
    uint32_t parent, child;
};

/* Gives the DIEs of a unit that may hold one of `addresses`. False if the unit is not listed. */
bool range_table_find_branches(struct reader table, uint64_t unit_offset,
                               const struct address_list *addresses, struct offset_list *branches);

/* Does what line_table_locate does. */
bool range_table_locate_lines(struct reader table, struct reader resumptions, uint64_t unit_offset,
                              const struct line_table *lines, const struct address_list *addresses,
                              struct line_position *positions);

/* The last landmark among the children of `parent` that starts at or before `target`, if any. */
bool range_table_landmark(Dwarf_Die *parent, const struct dwarf_entry *target, Dwarf_Die *child);

struct range_tables {
    struct buffer branches, sequences, resumptions, landmarks;
};

/* A unit with any flaw is left out, so that a lookup meets the flaw too. */
void range_tables_init(struct range_tables *tables, struct dwarf_file *file);
void range_tables_deinit(struct range_tables *tables);
