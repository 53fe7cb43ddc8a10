/*
 * Split DWARF: the image keeps a skeleton of each unit and its lines, and the functions are in a
 * .dwo file, or in a .dwp package of them all.
 *
 * libdw would open a .dwo itself, unchecked and from one place only, and knows no packages. So the
 * unit's parts are put together with the skeleton's addresses into an ordinary file of one unit.
 */
#pragma once

#include "backtracer/symbols/dwarf/scope.h"
#include "backtracer/symbols/find/debug_search.h"

/* Set `search`, and zero the rest. */
struct split_units {
    const struct debug_search *search;
    bool has_sought_package;
    struct section package_index;
    struct dwarf_file *package;

    /* For `inquest index`: the package, and the latest .dwo file with its unit's ID. */
    struct elf_file package_file, dwo_file;
    uint64_t dwo_id;
};

/* If the tree is a skeleton, replaces it with the whole unit, or else notes why it cannot. */
void split_units_resolve(struct split_units *units, struct scope_tree *tree);
