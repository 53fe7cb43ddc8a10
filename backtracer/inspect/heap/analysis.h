/* What the parts of a summary are made from, and those parts. All that they return is the report's.
 */
#pragma once

#include "backtracer/inspect/heap/fields.h"

enum {
    POINTERS_LISTED_MAX = 16, /* of an object's holders, or of a cycle */
};

struct analysis {
    const struct heap *heap;
    struct arena *arena; /* the report's, which outlives the heap's */
    struct reach reach;
    struct field_index fields;
};

/* `frames` is how many its `allocated_at` may have, if its site takes fewer. */
struct heap_node paths_node(const struct analysis *analysis, uint32_t node, size_t frames);

/* In each of these, a container's field and the links behind it are one pointer. */
struct heap_pointers paths_from_root(const struct analysis *analysis, uint32_t node);
struct heap_pointers paths_into(const struct analysis *analysis, uint32_t object, int64_t *count);

/* The member of a cycle that stands for it best: not a container's node. */
uint32_t paths_cycle_start(const struct analysis *analysis, uint32_t member,
                           const uint32_t *components);
/* The pointers among its members, from those nearest to the start. */
struct heap_pointers paths_around(const struct analysis *analysis, uint32_t start,
                                  const uint32_t *components);

struct heap_totals totals_of_all(const struct analysis *analysis);
struct heap_totals totals_of_unreachable(const struct analysis *analysis);

/* Every class, in no order. The caller frees the array. */
struct heap_class *totals_list_classes(const struct analysis *analysis, size_t *count);

/* What a later `inquest heap --since` is compared with. */
struct heap_census *census_take(const struct analysis *analysis);

/* The paths that lead to more than `least` bytes. `census` spares the search, and may be NULL. */
struct census_table census_find_shared(const struct analysis *analysis,
                                       const struct heap_census *census, int64_t least);

/* Gives each retainer the biggest sites of what it keeps alive. `nodes` are theirs. */
void totals_of_retainers(const struct analysis *analysis, const uint32_t *nodes,
                         struct heap_retainers retainers);
