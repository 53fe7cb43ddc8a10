/*
 * The function that holds an address, and the calls inlined into it there.
 *
 * dwarf_getscopes does not look into namespaces, and drops inlined calls whose origin is in another
 * unit. This walks the unit's tree once for all the addresses, into the functions that hold one.
 */
#pragma once

#include "backtracer/base/arena.h"
#include "backtracer/symbols/dwarf/dwarf_file.h"
#include "backtracer/symbols/elf/address_list.h"

enum {
    SCOPE_DEPTH_MAX = 512 /* of nested DIEs, so also of inlined calls */
};

struct scope {
    struct dwarf_entry entry;
    struct scope *caller; /* NULL unless this is an inlined call */
};

/* The function itself. NULL gives NULL. */
static inline struct scope *scope_outermost(struct scope *scope)
{
    while (scope && scope->caller)
        scope = scope->caller;
    return scope;
}

/* The root of a unit's tree. */
struct scope_tree {
    struct dwarf_entry root;
    uint64_t base_address;              /* for a split unit, which has none of its own; else 0 */
    const struct offset_list *branches; /* if set, the only children of the root worth a look */
};

enum scope_outcome {
    SCOPE_SOUND,
    SCOPE_TOO_DEEP,
    SCOPE_CORRUPT
};

/* Sets zeroed `scopes`, parallel to `addresses`, to the innermost scope of each that has one. */
enum scope_outcome scope_find(const struct scope_tree *tree, const struct address_list *addresses,
                              struct scope **scopes, struct arena *arena);

/* Steps through the address ranges of a DIE. Set the first two members, and zero the rest. */
struct scope_ranges {
    Dwarf_Die *die;
    uint64_t base_address; /* as in scope_tree */
    ptrdiff_t cursor;      /* negative once the ranges have turned out to be corrupt */
    Dwarf_Addr base;
    uint64_t start, end; /* of the latest range */
};

/* Gives the addresses in the next range, which may be none. False after the last range. */
bool scope_ranges_next(struct scope_ranges *ranges, const struct address_list *addresses,
                       struct address_span *held);
