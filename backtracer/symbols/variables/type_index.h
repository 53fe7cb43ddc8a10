/*
 * What an entry does not say about a type: the scope that it lies in, and where it is defined if
 * it is only declared. Each takes a walk over whole units, so what is learnt is kept with the file.
 */
#pragma once

#include "backtracer/symbols/dwarf/source_lookup.h"

enum {
    TYPE_SCOPE_DEPTH_MAX = 24
};

/* A worker has no need of it, since it exits. */
void type_index_destroy(struct type_index *index);

/* The namespace or class around a type, namespace or global. False at the top and in a function. */
bool type_index_scope(struct dwarf_entry type, struct dwarf_entry *scope);

/*
 * Replaces a record that is only declared by its definition in another unit of the image. False if
 * there is none, or it would cost too much to find. In C, unrelated types may have one name: then
 * it is false too.
 */
bool type_index_define(struct source_lookup *lookup, bool is_c, struct dwarf_entry *record);
