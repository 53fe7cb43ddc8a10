/*
 * With -fdebug-types-section each type has a unit of its own, and is referred to by a signature.
 * libdw would read every unit to find one. Here only their headers are read, and only once.
 */
#pragma once

#include "backtracer/symbols/dwarf/dwarf_file.h"

/* A worker has no need of it, since it exits. */
void type_units_destroy(struct type_units *units);

/* dwarf_entry_follow(), to a type. It may be given by a signature, or by a stub that has one. */
bool type_units_follow(struct dwarf_entry *entry, unsigned attribute, struct dwarf_entry *type);

/* Steps through the units of .debug_types, where DWARF 4 has them. `*offset` starts at 0. */
bool type_units_next_apart(struct dwarf_file *file, uint64_t *offset, struct dwarf_entry *root);
