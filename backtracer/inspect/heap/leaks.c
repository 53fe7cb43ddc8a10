#include "backtracer/inspect/heap/leaks.h"

#include "backtracer/base/alloc.h"
#include "backtracer/inspect/heap/recorded/sizes.h"

enum {
    IS_COUNTED = 1,
    IS_LOWERED = 2
};

enum {
    STEPS_PER_CHECK = 1 << 16
};

/* Strongly connected components by Pearce's algorithm, which needs one number a node. */
struct search {
    const struct heap *heap;
    const struct reach *reach;
    uint32_t *number; /* 0, then the order of the visit, and at last the component */
    uint8_t *flags;
    uint32_t *stack;       /* the path from the front, and finished nodes from the back */
    uint32_t *edges_taken; /* along the path */
    size_t depth;
    size_t finished; /* where those start */
    uint32_t next_visit;
    uint32_t next_component;
    size_t steps;
    bool is_late;
};

static bool has_time(struct search *search)
{
    if (!search->is_late && search->steps++ % STEPS_PER_CHECK == 0)
        search->is_late = heap_analysis_is_late(search->heap);
    return !search->is_late;
}

static bool is_lost(const struct search *search, uint32_t node)
{
    return search->reach->via[node] == NO_NODE;
}

static void enter(struct search *search, uint32_t node)
{
    search->number[node] = search->next_visit++;
    search->edges_taken[search->depth] = 0;
    search->stack[search->depth++] = node;
}

static void leave(struct search *search, uint32_t node)
{
    search->depth--;
    if (search->flags[node] & IS_LOWERED) {
        search->stack[--search->finished] = node;
        return;
    }
    for (; search->finished < search->heap->object_count &&
           search->number[search->stack[search->finished]] >= search->number[node];
         search->finished++)
        search->number[search->stack[search->finished]] = search->next_component;
    search->number[node] = search->next_component--;
}

static void find_components_from(struct search *search, uint32_t start)
{
    const struct heap *heap = search->heap;
    for (enter(search, start); search->depth && has_time(search);) {
        uint32_t node = search->stack[search->depth - 1];
        uint32_t edge = heap->first_edge[node] + search->edges_taken[search->depth - 1];
        if (edge == heap->first_edge[node + 1]) {
            leave(search, node);
            continue;
        }
        uint32_t to = heap->edges[edge].to;
        if (is_lost(search, to) && !search->number[to]) {
            enter(search, to);
            continue;
        }
        search->edges_taken[search->depth - 1]++;
        if (is_lost(search, to) && search->number[to] < search->number[node]) {
            search->number[node] = search->number[to];
            search->flags[node] |= IS_LOWERED;
        }
    }
}

/* Counts all that `first` holds and that is not counted yet. */
static struct leak measure(struct search *search, uint32_t first)
{
    const struct heap *heap = search->heap;
    struct leak leak = {.first = first};
    search->flags[first] |= IS_COUNTED;
    search->stack[0] = first;
    for (size_t depth = 1; depth && has_time(search);) {
        uint32_t node = search->stack[--depth];
        leak.objects++;
        leak.bytes += heap_bytes_of(heap, node);
        leak.members += search->number[node] == search->number[first];
        for (uint32_t i = heap->first_edge[node]; i < heap->first_edge[node + 1]; i++) {
            uint32_t to = heap->edges[i].to;
            if (is_lost(search, to) && !(search->flags[to] & IS_COUNTED)) {
                search->flags[to] |= IS_COUNTED;
                search->stack[depth++] = to;
            }
        }
    }
    /* An object that points into itself, as a short std::string does, is no cycle. */
    leak.is_cycle = leak.members > 1;
    return leak;
}

bool leaks_visit(const struct heap *heap, const struct reach *reach, uint32_t **components,
                 void (*visit)(void *argument, const struct leak *leak), void *argument)
{
    uint32_t count = (uint32_t)heap->object_count;
    AUTO_FREE uint8_t *flags = alloc_zeroed(count, 1);
    AUTO_FREE uint8_t *is_held = alloc_zeroed(count, 1); /* by component, counting down */
    AUTO_FREE uint32_t *stack = alloc_zeroed(count, sizeof *stack);
    AUTO_FREE uint32_t *edges_taken = alloc_zeroed(count, sizeof *edges_taken);
    uint32_t *number = *components = alloc_zeroed(count, sizeof *number);
    struct search search = {heap,
                            reach,
                            number,
                            flags,
                            stack,
                            edges_taken,
                            .finished = count,
                            .next_visit = 1,
                            .next_component = UINT32_MAX};
    for (uint32_t node = 0; node < count && !search.is_late; node++) {
        if (is_lost(&search, node) && !number[node])
            find_components_from(&search, node);
    }
    if (search.next_visit == 1)
        return true;
    for (uint32_t node = 0; node < count && has_time(&search); node++) {
        for (uint32_t i = heap->first_edge[node]; number[node] && i < heap->first_edge[node + 1];
             i++) {
            uint32_t to = heap->edges[i].to;
            if (number[to] && number[to] != number[node])
                is_held[UINT32_MAX - number[to]] = true;
        }
    }
    for (uint32_t node = 0; node < count && !search.is_late; node++) {
        if (number[node] && !is_held[UINT32_MAX - number[node]] && !(flags[node] & IS_COUNTED)) {
            struct leak leak = measure(&search, node);
            visit(argument, &leak);
        }
    }
    if (search.is_late)
        heap_note_late(heap, "what is unreachable");
    return !search.is_late;
}
