/*
 * With -fdebug-types-section each type has a unit of its own, and is referred to by a signature.
 * libdw would read every unit to find one. Here only their headers are read, and only once.
 */
#pragma once

#include "backtracer/symbols/dwarf/dwarf_file.h"

/* dwarf_entry_follow(), for an attribute that may hold a signature. */
bool type_units_follow(struct dwarf_entry *entry, unsigned attribute, struct dwarf_entry *type);
