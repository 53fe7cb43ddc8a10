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
#include "backtracer/base/alloc.h"
#include "backtracer/output/memory_files/plan.h"

enum {
    LANE = VECTOR_SIZE,
    TEXT_MIN = LANE / 2, /* with fewer bytes that are not NUL, a number might match by chance */
    SIGNAL_FRAME_MAX = 16 << 10,
    SLOTS_PER_BYTE = 2,
    BATCH_DIVISOR = 64, /* of the excerpt's limit. A batch takes nine times its size */
    BATCH_MIN = 4096,
    BATCH_MAX = 256 << 10,
};

/*
 * A part of the strings, with an index of the lanes that begin at each of its bytes. Strings that
 * are too long for one batch cost more passes over the stacks, and no more memory.
 */
struct batch {
    uint8_t *text;
    uint32_t *slots; /* offsets into the text, plus 1 */
    size_t slot_count;
};

/* The slot that has this lane, or else the empty one where it belongs. */
static uint32_t *slot_for(const struct batch *batch, const uint8_t *lane)
{
    uint64_t halves[2];
    memcpy(halves, lane, sizeof halves);
    uint64_t hash = address_hash(halves[0] * UINT64_C(0xff51afd7ed558ccd) + halves[1]);
    size_t i = hash * batch->slot_count >> 32;
    while (batch->slots[i] && memcmp(batch->text + batch->slots[i] - 1, lane, LANE) != 0)
        i = (i + 1) % batch->slot_count;
    return &batch->slots[i];
}

static bool may_be_text(const uint8_t *bytes)
{
    size_t count = 0;
    for (size_t i = 0; i < LANE; i++)
        count += bytes[i] != 0;
    return count >= TEXT_MIN;
}

/* Takes the `count` lanes that begin from `address` on. What cannot be read counts as zeros. */
static void fill(struct batch *batch, struct page_cache *memory, uint64_t address, size_t count)
{
    for (size_t at = 0, part; at < count + LANE; at += part) {
        part = MIN(count + LANE - at, CACHE_PAGE_SIZE - (address + at) % CACHE_PAGE_SIZE);
        if (!page_cache_read(memory, address + at, batch->text + at, part))
            memset(batch->text + at, 0, part);
    }
    memset(batch->slots, 0, batch->slot_count * sizeof *batch->slots);
    for (uint32_t at = 0; at < count; at++) {
        if (may_be_text(batch->text + at))
            *slot_for(batch, batch->text + at) = at + 1;
    }
}

/* No other search reads them, so they need no marks. */
static void blank_registers(const struct batch *batch, struct vector_registers *registers)
{
    for (size_t at = 0; at + LANE <= sizeof registers->state; at += LANE) {
        if (*slot_for(batch, registers->state + at))
            memset(registers->state + at, 0, LANE);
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

static void mark_stack(const struct batch *batch, struct excerpt *excerpt, struct span stack)
{
    for (size_t i = excerpt_search(excerpt, stack.address);
         i < excerpt->piece_count && excerpt->pieces[i].span.address < span_end(stack); i++) {
        const struct piece *piece = &excerpt->pieces[i];
        uint64_t start = roundup(MAX(stack.address, piece->span.address), LANE);
        uint64_t end = MIN(span_end(stack), span_end(piece->span));
        for (uint64_t at = start; piece->bytes && at + LANE <= end; at += LANE) {
            const uint8_t *lane = piece->bytes + (at - piece->span.address);
            if (*slot_for(batch, lane))
                excerpt_mark(excerpt, lane, LANE);
        }
    }
}

/* The snapshot's stay as they are. Those of a thread that has none are zeros. */
static struct vector_registers *copy_registers(struct excerpt *excerpt)
{
    struct vector_registers *copies =
        arena_alloc(&excerpt->arena, excerpt->thread_count * sizeof *copies);
    for (size_t i = 0; i < excerpt->thread_count; i++) {
        if (!excerpt->threads[i].vectors)
            continue;
        copies[i] = *excerpt->threads[i].vectors;
        excerpt->threads[i].vectors = &copies[i];
    }
    return copies;
}

void plan_mark_spills(const struct plan *plan, uint64_t limit, struct deadline deadline)
{
    struct excerpt *excerpt = plan->excerpt;
    CLEANUP(spans_deinit) struct spans stacks = {0};
    find_stacks(plan, &stacks);
    struct vector_registers *registers = copy_registers(excerpt);

    /* A lane may also begin before the strings, or end after them. */
    CLEANUP(spans_deinit) struct spans starts = {0};
    uint64_t size = 0;
    for (size_t i = 0; i < COUNT_OF(excerpt->facts.strings); i++) {
        struct span strings = excerpt->facts.strings[i];
        if (strings.size)
            spans_add(&starts, strings.address - TEXT_MIN, span_end(strings) + TEXT_MIN - LANE + 1);
        size += strings.size;
    }
    spans_merge(&starts);

    size = MAX(BATCH_MIN, MIN(size + LANE, MIN(limit / BATCH_DIVISOR, BATCH_MAX)));
    AUTO_FREE uint8_t *text = alloc_zeroed(size + LANE, 1);
    AUTO_FREE uint32_t *slots = alloc_zeroed(size * SLOTS_PER_BYTE, sizeof *slots);
    struct batch batch = {text, slots, size * SLOTS_PER_BYTE};
    for (size_t s = 0; s < starts.count; s++) {
        uint64_t end = span_end(starts.all[s]);
        for (uint64_t at = starts.all[s].address; at < end && !deadline_passed(deadline);
             at += size) {
            fill(&batch, plan->process->memory, at, MIN(size, end - at));
            for (size_t i = 0; i < stacks.count; i++)
                mark_stack(&batch, excerpt, stacks.all[i]);
            for (size_t i = 0; i < excerpt->thread_count; i++)
                blank_registers(&batch, &registers[i]);
        }
    }
}
