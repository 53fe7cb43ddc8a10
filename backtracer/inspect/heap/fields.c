#include "backtracer/inspect/heap/fields.h"

#include <string.h>

#include "backtracer/base/alloc.h"
#include "backtracer/base/byte_table.h"
#include "backtracer/inspect/heap/types/types.h"

enum {
    RECENT_NAMES = 256,
    PREFETCH_DISTANCE = 8,
};

/* Millions of edges have few names, mostly at the same addresses. */
struct numbering {
    struct byte_table by_text;
    struct recent_name {
        const char *name;
        uint32_t number;
    } recent[RECENT_NAMES];
};

static void numbering_deinit(struct numbering *numbering)
{
    byte_table_deinit(&numbering->by_text);
}

static uint32_t add_name(struct field_index *index, const char *name)
{
    index->names =
        alloc_grow(index->names, &index->name_capacity, index->name_count + 1, sizeof name);
    index->names[index->name_count] = name;
    return (uint32_t)index->name_count++;
}

static uint32_t number_of(struct field_index *index, struct numbering *numbering, const char *name)
{
    struct recent_name *recent = &numbering->recent[address_hash((uintptr_t)name) % RECENT_NAMES];
    if (recent->name == name)
        return recent->number;
    uint32_t *number = byte_table_get(&numbering->by_text, name, strlen(name));
    if (!number) {
        number = byte_table_put(&numbering->by_text, name, strlen(name), sizeof *number);
        *number = add_name(index, name);
    }
    *recent = (struct recent_name){name, *number};
    return *number;
}

/* Of several fields, that on the object's path wins. */
static void read_fields(struct field_index *index, const struct heap *heap,
                        const struct reach *reach)
{
    CLEANUP(numbering_deinit) struct numbering numbering = {0};
    for (uint32_t from = 0; from < heap_node_count(heap); from++) {
        for (uint32_t i = heap->first_edge[from]; i < heap->first_edge[from + 1]; i++) {
            struct heap_field field = heap_types_field(heap, from, i);
            uint32_t to = heap->edges[i].to;
            if (field.is_inner && from < heap->object_count) {
                index->is_inner[i / 8] |= 1 << i % 8;
                index->roles[from] |= ROLE_LINKS_ON;
                index->is_storage[heap->objects[from].type] = true;
            } else if (field.name && to != from &&
                       (!index->held_in[to] || reach->via[to] == from)) {
                index->held_in[to] = number_of(index, &numbering, field.name);
                index->roles[to] |= ROLE_IS_NAMED;
            }
        }
    }
}

/* Each of the three cache misses that a node will cost is started in its turn. */
static PREFETCHER void prefetch_queued(const struct field_index *index, const struct heap *heap,
                                       const uint32_t *queue, size_t count)
{
    const size_t distance = PREFETCH_DISTANCE;
    if (count <= 3 * distance)
        return;
    __builtin_prefetch(&heap->first_edge[queue[3 * distance]]);
    __builtin_prefetch(&heap->edges[heap->first_edge[queue[2 * distance]]]);
    uint32_t first = heap->first_edge[queue[distance]];
    uint32_t end = MIN(heap->first_edge[queue[distance] + 1], first + PREFETCH_DISTANCE);
    for (uint32_t i = first; i < end; i++)
        __builtin_prefetch(&index->held_in[heap->edges[i].to]);
}

/* All that a container's links lead to is held in the container's field. */
static void follow_links(struct field_index *index, const struct heap *heap)
{
    AUTO_FREE uint32_t *queue = alloc_zeroed(heap->object_count, sizeof *queue);
    size_t count = 0;
    for (uint32_t object = 0; object < heap->object_count; object++) {
        if (index->roles[object] == (ROLE_LINKS_ON | ROLE_IS_NAMED))
            queue[count++] = object;
    }
    for (size_t next = 0; next < count; next++) {
        uint32_t from = queue[next];
        prefetch_queued(index, heap, queue + next, count - next);
        for (uint32_t i = heap->first_edge[from]; i < heap->first_edge[from + 1]; i++) {
            uint32_t to = heap->edges[i].to;
            if (index->held_in[to] || !field_index_is_inner_edge(index, i))
                continue;
            index->held_in[to] = index->held_in[from];
            if (index->roles[to] & ROLE_LINKS_ON)
                queue[count++] = to;
        }
    }
}

void field_index_init(struct field_index *index, const struct heap *heap, const struct reach *reach)
{
    *index = (struct field_index){0};
    add_name(index, NULL);
    if (!heap->typing)
        return;
    index->held_in = alloc_zeroed(heap->object_count, sizeof *index->held_in);
    index->roles = alloc_zeroed(heap->object_count, sizeof *index->roles);
    index->is_inner = alloc_zeroed(heap->edge_count / 8 + 1, 1);
    index->is_storage = alloc_zeroed(heap->type_count, sizeof *index->is_storage);
    for (size_t i = 0; i < heap->type_count; i++) {
        const char *type = heap->types[i];
        index->is_storage[i] = !type || (*type && type[strlen(type) - 1] == ']');
    }
    read_fields(index, heap, reach);
    follow_links(index, heap);
}

void field_index_deinit(struct field_index *index)
{
    free(index->held_in);
    free(index->roles);
    free(index->is_inner);
    free(index->is_storage);
    free(index->names);
}
