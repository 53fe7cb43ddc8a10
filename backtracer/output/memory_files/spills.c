/*
 * strcmp and its like load whole vectors, and so read past the string that they were given. Pieces
 * of the arguments and the environment stay in the vector registers, which a signal or a lazy
 * binding then saves on a stack, in aligned lanes. This blanks each lane that is such a piece.
 *
 * Not on the heap: a match there may be a name that a debugger needs.
 */
#include <string.h>

#include "backtracer/arch/arch.h"
#include "backtracer/base/address_table.h"
#include "backtracer/output/memory_files/plan.h"

enum {
    LANE = VECTOR_SIZE,
    TEXT_MIN = LANE / 2, /* with fewer bytes that are not NUL, a number might match by chance */
    SIGNAL_FRAME_MAX = 16 << 10,
    BLOCK_SIZE = 4096,
};

struct lane {
    struct lane *next; /* with the same key */
    uint8_t *bytes;
};

struct lanes {
    struct address_table by_key;
    struct arena arena;
};

static void lanes_deinit(struct lanes *lanes)
{
    address_table_deinit(&lanes->by_key);
    arena_deinit(&lanes->arena);
}

static uint64_t key_of(const uint8_t *bytes)
{
    uint64_t halves[2];
    memcpy(halves, bytes, sizeof halves);
    return halves[0] * UINT64_C(0xff51afd7ed558ccd) + halves[1];
}

static bool may_be_text(const uint8_t *bytes)
{
    size_t count = 0;
    for (size_t i = 0; i < LANE; i++)
        count += bytes[i] != 0;
    return count >= TEXT_MIN;
}

static void add_lanes(struct lanes *lanes, uint8_t *bytes, size_t size)
{
    for (size_t at = 0; at + LANE <= size; at += LANE) {
        if (!may_be_text(bytes + at))
            continue;
        struct lane *lane = arena_alloc(&lanes->arena, sizeof *lane);
        *lane = (struct lane){address_table_get(&lanes->by_key, key_of(bytes + at)), bytes + at};
        address_table_put(&lanes->by_key, key_of(bytes + at), lane);
    }
}

static void add_mapping(struct spans *stacks, const struct mapping *mapping)
{
    if (mapping)
        spans_add(stacks, mapping->start, mapping->end);
}

/* With the dead frames below each stack pointer, which come along with their page. */
static void find_stacks(const struct plan *plan, struct spans *stacks)
{
    const struct memory_map *map = &plan->process->map;
    for (size_t i = 0; i < plan->stacks.count; i++) {
        struct span kept = plan->stacks.all[i];
        spans_add(stacks, kept.address - kept.address % CACHE_PAGE_SIZE, span_end(kept));
    }
    for (size_t i = 0; i < plan->excerpt->thread_count; i++) {
        const struct excerpt_thread *listed = &plan->excerpt->threads[i];
        const struct thread *thread = listed->thread;
        const struct mapping *stack = memory_map_find(map, listed->registers.values[arch.sp]);
        if (stack && (strcmp(stack->path, "[stack]") == 0 ||
                      stack == memory_map_find(map, thread->thread_pointer)))
            add_mapping(stacks, stack);
        add_mapping(stacks, memory_map_find(map, thread->signal_stack));
        if (thread->signal_context)
            spans_add(stacks, thread->signal_context, thread->signal_context + SIGNAL_FRAME_MAX);
    }
    spans_merge(stacks);
}

static void add_stacks(struct lanes *lanes, const struct plan *plan)
{
    const struct excerpt *excerpt = plan->excerpt;
    CLEANUP(spans_deinit) struct spans stacks = {0};
    find_stacks(plan, &stacks);
    for (size_t s = 0; s < stacks.count; s++) {
        struct span stack = stacks.all[s];
        for (size_t i = excerpt_search(excerpt, stack.address);
             i < excerpt->piece_count && excerpt->pieces[i].span.address < span_end(stack); i++) {
            const struct piece *piece = &excerpt->pieces[i];
            uint64_t start = roundup(MAX(stack.address, piece->span.address), LANE);
            uint64_t end = MIN(span_end(stack), span_end(piece->span));
            if (piece->bytes && start < end)
                add_lanes(lanes, piece->bytes + (start - piece->span.address), end - start);
        }
    }
}

static void add_registers(struct lanes *lanes, struct excerpt *excerpt)
{
    for (size_t i = 0; i < excerpt->thread_count; i++) {
        if (!excerpt->threads[i].vectors)
            continue;
        struct vector_registers *copy = arena_alloc(&excerpt->arena, sizeof *copy);
        *copy = *excerpt->threads[i].vectors;
        excerpt->threads[i].vectors = copy;
        add_lanes(lanes, copy->state, sizeof copy->state);
    }
}

/* A lane may also begin before the strings, or end after them. */
static void blank_pieces_of(const struct lanes *lanes, struct page_cache *memory,
                            struct span strings)
{
    uint8_t block[BLOCK_SIZE + LANE];
    for (uint64_t at = strings.address - TEXT_MIN; strings.size && at < span_end(strings);
         at += BLOCK_SIZE) {
        size_t size = MIN(sizeof block, span_end(strings) + TEXT_MIN - at);
        if (!page_cache_read(memory, at, block, size))
            continue;
        for (size_t i = 0; i + LANE <= size; i++) {
            const struct lane *lane = address_table_get(&lanes->by_key, key_of(block + i));
            for (; lane && memcmp(lane->bytes, block + i, LANE) == 0; lane = lane->next)
                memset(lane->bytes, 0, LANE);
        }
    }
}

void plan_blank_spills(const struct plan *plan)
{
    struct excerpt *excerpt = plan->excerpt;
    CLEANUP(lanes_deinit) struct lanes lanes = {0};
    add_stacks(&lanes, plan);
    add_registers(&lanes, excerpt);
    for (size_t i = 0; i < COUNT_OF(excerpt->facts.strings); i++)
        blank_pieces_of(&lanes, plan->process->memory, excerpt->facts.strings[i]);
}
