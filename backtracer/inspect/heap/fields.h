/* What the edges' fields say of the objects: which field holds each, and which are a container's.
 */
#pragma once

#include "backtracer/inspect/heap/reach.h"

/* gcc drops the calls of a function that only prefetches, unless it has been inlined. */
#define PREFETCHER inline __attribute__((always_inline))

/* The arrays are NULL if no edge has a field. */
struct field_index {
    uint32_t *held_in;  /* by object: a place in `names`, or 0 */
    uint8_t *roles;     /* by object: of enum container_role */
    uint8_t *is_inner;  /* a bit for each edge: see struct heap_field */
    bool *is_storage;   /* by type: none, an array, or a container's node */
    const char **names; /* all different. The first is NULL */
    size_t name_count, name_capacity;
};

enum container_role {
    ROLE_LINKS_ON = 1, /* it is a container's node or array */
    ROLE_IS_NAMED = 2, /* a field points to it directly */
};

void field_index_init(struct field_index *index, const struct heap *heap,
                      const struct reach *reach);
void field_index_deinit(struct field_index *index);

static inline uint32_t field_index_number(const struct field_index *index, uint32_t object)
{
    return index->held_in ? index->held_in[object] : 0;
}

/* The same, but 0 if the object's type says enough. */
static inline uint32_t field_index_describing(const struct field_index *index, uint32_t object,
                                              uint32_t type)
{
    return index->held_in && index->is_storage[type] ? index->held_in[object] : 0;
}

static inline bool field_index_is_inner_edge(const struct field_index *index, uint32_t edge)
{
    return index->is_inner && index->is_inner[edge / 8] >> edge % 8 & 1;
}

static inline unsigned field_index_role(const struct field_index *index, uint32_t object)
{
    return index->roles ? index->roles[object] : 0;
}
