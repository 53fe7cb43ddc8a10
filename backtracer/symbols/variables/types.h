/*
 * Types, as DWARF's entries describe them. Like all that reads DWARF, an answer is final only if
 * it leaves nothing pending (see dwarf_file.h).
 */
#pragma once

#include "backtracer/symbols/dwarf/dwarf_file.h"

/* What a variable or member has, a pointer points to, or an array holds. False for void. */
bool type_of(struct dwarf_entry entry, struct dwarf_entry *type);

/* Moves past typedefs and qualifiers. False if that ends in void. */
bool type_peel(struct dwarf_entry *type);

/* The two together. */
bool type_peeled_of(struct dwarf_entry entry, struct dwarf_entry *type);

/* Of a peeled type. The first counts references too. */
bool type_is_pointer(struct dwarf_entry *type);
bool type_is_record(struct dwarf_entry *type);
bool type_points_to_function(struct dwarf_entry pointer);

/* In bytes. 0 if it is not known, as of a type that is only declared. */
uint64_t type_size(struct dwarf_entry type);

enum {
    TYPE_DIMENSIONS_MAX = 8
};

/* Of one dimension of an array. False if it is no constant. */
bool type_range_length(struct dwarf_entry *range, uint64_t *length);

/* Of a peeled array: each length, outermost first, or 0 where it is no constant. Returns how many.
 */
size_t type_dimensions(struct dwarf_entry *array, uint64_t lengths[TYPE_DIMENSIONS_MAX]);

/* A data member or a base class. */
struct type_member {
    struct dwarf_entry entry; /* of the member, so it has the name and leads to the type */
    bool is_base;
    bool has_offset;     /* a virtual base has none */
    uint64_t bit_offset; /* from the start of the record */
    uint64_t bit_size;   /* 0 unless it is a bit field */
};

/* Steps through those of a peeled record. `*member` starts zeroed. */
bool type_next_member(struct dwarf_entry *record, struct type_member *member);
