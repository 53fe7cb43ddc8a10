#include "backtracer/snapshot/frames.h"

#include "backtracer/arch/arch.h"
#include "backtracer/base/alloc.h"

static size_t pack(struct frame_store *store, const struct registers *registers)
{
    uint64_t kept = registers->known & ~REGISTER_BIT(arch.pc);
    size_t size = 1 + (size_t)__builtin_popcountll(kept);
    store->words = alloc_grow(store->words, &store->word_capacity, store->word_count + size,
                              sizeof *store->words);
    store->words[store->word_count++] = kept;
    for (; kept; kept &= kept - 1)
        store->words[store->word_count++] = registers->values[__builtin_ctzll(kept)];
    return size * sizeof *store->words;
}

struct machine_stack machine_stack_begin(struct frame_store *store)
{
    return (struct machine_stack){store, store->count};
}

size_t machine_stack_push(struct machine_stack *stack, const struct unwind_cursor *cursor,
                          bool keeps_registers)
{
    struct frame_store *store = stack->store;
    store->frames =
        alloc_grow(store->frames, &store->capacity, store->count + 1, sizeof *store->frames);
    struct machine_frame frame = {
        .pc = cursor->registers.values[arch.pc],
        .registers_at = keeps_registers ? (uint32_t)store->word_count + 1 : 0,
        .kind = cursor->kind,
        .trust = cursor->trust,
        .is_signal_return = cursor->is_signal_return,
        .follows_gap = cursor->follows_gap,
        .may_be_stale = cursor->may_be_stale,
    };
    size_t size = keeps_registers ? pack(store, &cursor->registers) : 0;
    store->frames[store->count++] = frame;
    stack->count++;
    return sizeof frame + size;
}

void frame_store_deinit(struct frame_store *store)
{
    free(store->frames);
    free(store->words);
}

struct registers machine_stack_registers(const struct machine_stack *stack, size_t index)
{
    const struct machine_frame *frame = machine_stack_at(stack, index);
    struct registers registers = {0};
    registers_set(&registers, arch.pc, frame->pc);
    size_t at = frame->registers_at;
    for (uint64_t kept = at ? stack->store->words[at - 1] : 0; kept; kept &= kept - 1)
        registers_set(&registers, __builtin_ctzll(kept), stack->store->words[at++]);
    return registers;
}
