/*
 * Where a variable is: DWARF's location lists, and the operations of their expressions.
 *
 * libdw would need all of .debug_loclists inflated to read one list. Here only the list is loaded.
 * Addresses are as the image's file numbers them.
 */
#pragma once

#include "backtracer/symbols/dwarf/source_lookup.h"

struct location_range {
    uint64_t start, end; /* a lone expression holds from 0 to UINT64_MAX */
    struct reader expression;
};

struct location_list {
    struct source_unit *unit;
    struct section *section; /* NULL for a lone expression */
    uint64_t offset, base;
    struct reader lone;
    enum {
        LOCATIONS_NONE,
        LOCATIONS_LONE,
        LOCATIONS_PAIRS,     /* up to DWARF 4 */
        LOCATIONS_GNU_SPLIT, /* the same, in a .dwo */
        LOCATIONS_KINDS,     /* DWARF 5 */
    } format;
    size_t count;
};

/* Of the entry's own attribute, such as DW_AT_location. Without one, the list is empty. */
struct location_list location_list_of(struct source_unit *unit, struct dwarf_entry *entry,
                                      unsigned attribute);
bool location_list_next(struct location_list *list, struct location_range *range);

/* False if no range holds `address`, or its expression is empty. */
bool location_at(struct source_unit *unit, struct dwarf_entry *entry, unsigned attribute,
                 uint64_t address, struct reader *expression);

/*
 * Signed operands are extended. GNU's forerunners of DWARF 5 operations have the standard atoms,
 * DW_OP_addrx comes as DW_OP_addr, and DW_OP_constx as DW_OP_const8u.
 */
struct location_operation {
    unsigned atom;
    uint64_t operand, second_operand;
    struct reader block; /* of an implicit value, an entry value or a typed constant */
};

/* False at the end, and for an unknown or cut operation, which also fails the reader. */
bool location_next_operation(struct source_unit *unit, struct reader *expression,
                             struct location_operation *operation);
