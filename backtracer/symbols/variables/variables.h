/*
 * The arguments and locals of one function or inlined call that are in scope at an address.
 * Like all that reads DWARF, this is final only if it leaves nothing pending (see dwarf_file.h).
 */
#pragma once

#include "backtracer/base/buffer.h"
#include "backtracer/symbols/dwarf/source_lookup.h"

struct variable_entry {
    struct dwarf_entry entry; /* it has the location, if there is one; see dwarf_entry_inherit() */
    bool is_argument;
    int block_depth; /* 0 for those of the function itself */
};

/* Zeroed, it is empty. */
struct variable_entries {
    struct variable_entry *all;
    size_t count, capacity;
};

/*
 * Appends them in the order of the source, those of inner blocks last. One that the optimiser has
 * removed is listed too, by the entry in the function's abstract instance.
 */
void variable_entries_add(struct variable_entries *entries, struct source_unit *unit,
                          struct dwarf_entry function, uint64_t address);

/* Appends those that the unit defines outside any function, as "b", "a::b" or "::a::b". */
void variable_entries_add_global(struct variable_entries *entries, struct source_unit *unit,
                                 const char *name);

/* Sets an empty `text` to the name of such a one, with its namespaces and classes. */
void variable_global_name(struct buffer *text, struct dwarf_entry global);

void variable_entries_deinit(struct variable_entries *entries);
