#include "backtracer/inspect/heap/holdings.h"

#include <inttypes.h>
#include <string.h>

#include "backtracer/base/alloc.h"
#include "backtracer/base/byte_table.h"
#include "backtracer/inspect/heap/recorded/sizes.h"
#include "backtracer/inspect/heap/types/types.h"
#include "backtracer/inspect/heap/types/typing.h"

enum {
    AHEAD = 8,
    STEPS_MAX = 8,
    HOLDINGS_MAX = 1 << 16, /* past either, an object counts for the step before */
};

#define UNNAMED_STEP "objects with no type"

struct holding {
    const char *step;
    uint32_t outer; /* 0 for a root. The first holding is no one's */
    /* Most objects take the step that the one before them took. */
    const char *last_step;
    uint32_t last_inner;
};

struct search {
    const struct heap *heap;
    struct arena *names;
    struct byte_table by_step; /* and outer holding */
    struct holding *holdings;
    struct census_row *rows; /* likewise */
    size_t count, holding_capacity, row_capacity;
};

static uint32_t add_holding(struct search *search, uint32_t outer, const char *step)
{
    search->holdings = alloc_grow(search->holdings, &search->holding_capacity, search->count + 1,
                                  sizeof *search->holdings);
    search->rows =
        alloc_grow(search->rows, &search->row_capacity, search->count + 1, sizeof *search->rows);
    size_t depth = outer ? search->rows[outer].path.count : 0;
    struct census_step *path = arena_alloc(search->names, (depth + 1) * sizeof *path);
    for (size_t i = 0; i < depth; i++)
        path[i] = search->rows[outer].path.all[i];
    path[depth].name = arena_string(search->names, step);
    search->rows[search->count] = (struct census_row){.path = {path, depth + 1}};
    search->holdings[search->count] = (struct holding){path[depth].name, outer};
    return (uint32_t)search->count++;
}

/* A step that was taken before leads back to where it led then, so a list or a tree is one. */
static uint32_t find_holding(struct search *search, uint32_t outer, const char *step)
{
    for (uint32_t at = outer; at; at = search->holdings[at].outer) {
        if (strcmp(search->holdings[at].step, step) == 0)
            return at;
    }
    AUTO_BUFFER struct buffer key = {0};
    buffer_append(&key, &outer, sizeof outer);
    buffer_add(&key, step);
    uint32_t *known = byte_table_get(&search->by_step, key.bytes, key.length);
    if (known)
        return *known;
    if (outer && (search->rows[outer].path.count == STEPS_MAX || search->count >= HOLDINGS_MAX))
        return outer;
    known = byte_table_put(&search->by_step, key.bytes, key.length, sizeof *known);
    return *known = add_holding(search, outer, step);
}

/* `step` must not change or move during the search. */
static uint32_t take_step(struct search *search, uint32_t outer, const char *step)
{
    if (search->holdings[outer].last_step != step) {
        uint32_t inner = find_holding(search, outer, step);
        search->holdings[outer].last_step = step;
        search->holdings[outer].last_inner = inner;
    }
    return search->holdings[outer].last_inner;
}

/* Threads and mappings have other ids and addresses the next time. */
static const char *lasting_name(const struct heap_root *root)
{
    static const char *const kinds[] = {[ROOT_TLS] = "thread-local storage",
                                        [ROOT_STACK] = "stacks and registers",
                                        [ROOT_REGISTER] = "stacks and registers",
                                        [ROOT_MAPPING] = "anonymous mappings"};
    if (root->symbol)
        return root->symbol;
    return root->path && *root->path ? basename(root->path) : kinds[root->kind];
}

static uint32_t holding_past(struct search *search, uint32_t holding, uint32_t from, uint32_t edge)
{
    const struct heap *heap = search->heap;
    uint32_t to = heap->edges[edge].to;
    struct heap_field field = heap_types_field(heap, from, edge);
    if (field.is_inner)
        return holding;
    if (from >= heap->object_count) {
        const struct heap_root *root = &heap->roots[from - heap->object_count];
        if (field.name)
            return find_holding(search, 0, field.name);
        if (root->kind != ROOT_GLOBAL || root->symbol || search->count >= HOLDINGS_MAX)
            return holding;
        AUTO_BUFFER struct buffer variable = {0};
        buffer_format(&variable, "%s +%" PRIu64, lasting_name(root),
                      (uint64_t)heap->edges[edge].word * sizeof(uint64_t));
        return find_holding(search, 0, variable.bytes);
    }
    if (heap->objects[to].type && heap->objects[to].type == heap->objects[from].type)
        return holding;
    const char *type = heap->types[heap->objects[to].type];
    return take_step(search, holding, field.name ? field.name : type ? type : UNNAMED_STEP);
}

struct visit {
    uint32_t node, holding;
};

/* Each stage reads what the one before it has fetched. */
static void prefetch_visits(const struct heap *heap, const struct reach *reach,
                            const struct visit *next)
{
    __builtin_prefetch(&heap->first_edge[next[3 * (size_t)AHEAD].node]);
    __builtin_prefetch(&heap->edges[heap->first_edge[next[2 * (size_t)AHEAD].node]]);
    uint32_t from = next[AHEAD].node, first = heap->first_edge[from];
    if (from < heap->object_count) {
        __builtin_prefetch(&heap->objects[from]);
        if (heap->typing && heap->typing->marks)
            __builtin_prefetch(&heap->typing->marks[from]);
    }
    for (uint32_t i = first; i < MIN(heap->first_edge[from + 1], first + AHEAD); i++) {
        __builtin_prefetch(&reach->via[heap->edges[i].to]);
        __builtin_prefetch(&heap->objects[heap->edges[i].to]);
    }
}

static void follow_paths(struct search *search, const struct reach *reach)
{
    const struct heap *heap = search->heap;
    size_t nodes = heap_node_count(heap), tail = 0;
    AUTO_FREE uint64_t *is_queued = alloc_zeroed(nodes / 64 + 1, sizeof *is_queued);
    AUTO_FREE struct visit *queue = alloc_zeroed(nodes + 1, sizeof *queue);
    for (uint32_t root = (uint32_t)heap->object_count; root < nodes; root++) {
        const char *name = lasting_name(&heap->roots[root - heap->object_count]);
        queue[tail++] = (struct visit){root, find_holding(search, 0, name)};
    }
    for (size_t head = 0; head < tail; head++) {
        if (head + 3 * (size_t)AHEAD < tail)
            prefetch_visits(heap, reach, &queue[head]);
        uint32_t from = queue[head].node;
        for (uint32_t i = heap->first_edge[from]; i < heap->first_edge[from + 1]; i++) {
            uint32_t to = heap->edges[i].to;
            if (reach->via[to] != from || is_queued[to / 64] >> to % 64 & 1)
                continue;
            is_queued[to / 64] |= UINT64_C(1) << to % 64;
            uint32_t holding = holding_past(search, queue[head].holding, from, i);
            search->rows[holding].objects++;
            search->rows[holding].bytes += (int64_t)heap_bytes_of(heap, to);
            queue[tail++] = (struct visit){to, holding};
        }
    }
}

struct census_table holdings_find(const struct heap *heap, const struct reach *reach,
                                  struct arena *names)
{
    struct search search = {heap, names};
    add_holding(&search, 0, "");
    follow_paths(&search, reach);
    for (size_t i = search.count - 1; i > 0; i--) {
        uint32_t outer = search.holdings[i].outer;
        search.rows[outer].objects += outer ? search.rows[i].objects : 0;
        search.rows[outer].bytes += outer ? search.rows[i].bytes : 0;
    }
    byte_table_deinit(&search.by_step);
    free(search.holdings);
    return (struct census_table){search.rows, search.count};
}
