/*
 * The variables of one scope, each with what DWARF says of it at an instruction, as a sum that can
 * be held against those of the code.
 */
#pragma once

#include "backtracer/symbols/dataflow/trace.h"
#include "backtracer/symbols/dwarf/source_lookup.h"

/* A variable, or a piece of one. */
struct binding {
    struct dwarf_entry variable;
    bool is_address; /* the sum is where it is, and not what */
    struct sum sum;
    uint64_t offset, size; /* of a piece. The size is 0 for the whole */
    int step;              /* when that was: an earlier one if it has no location now */
    struct binding *next;
};

struct binding_site {
    struct trace *trace;
    struct source_unit *unit;
    struct scope *scope;
    int step;
};

/* Like all that reads DWARF, this is final only if it leaves nothing pending (see dwarf_file.h). */
struct binding *bindings_find(const struct binding_site *site);
