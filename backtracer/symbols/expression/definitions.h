/*
 * The definitions of types that a unit only declares. C++ compilers describe a class in the unit
 * that has its vtable or its constructor, and in no other.
 */
#pragma once

#include "backtracer/symbols/dwarf/source_lookup.h"

/* Whether there is so little DWARF that all of its units may be searched. */
bool definitions_can_search(const struct source_lookup *source);

/*
 * Moves a declared class to its definition, if that can be found. It is final only if it leaves
 * nothing pending (see dwarf_file.h).
 */
void definitions_complete(struct source_lookup *source, struct dwarf_entry *type);
