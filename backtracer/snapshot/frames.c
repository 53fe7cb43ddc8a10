#include "backtracer/snapshot/frames.h"

#include "backtracer/arch/arch.h"
#include "backtracer/base/alloc.h"

static size_t pack(struct machine_stack *stack, const struct registers *registers)
{
    uint64_t kept = registers->known & ~REGISTER_BIT(arch.pc);
    size_t size = 1 + (size_t)__builtin_popcountll(kept);
    stack->words = alloc_grow(stack->words, &stack->word_capacity, stack->word_count + size,
                              sizeof *stack->words);
    stack->words[stack->word_count++] = kept;
    for (; kept; kept &= kept - 1)
        stack->words[stack->word_count++] = registers->values[__builtin_ctzll(kept)];
    return size * sizeof *stack->words;
}

size_t machine_stack_push(struct machine_stack *stack, const struct unwind_cursor *cursor,
                          bool keeps_registers)
{
    stack->frames =
        alloc_grow(stack->frames, &stack->capacity, stack->count + 1, sizeof *stack->frames);
    struct machine_frame frame = {
        .pc = cursor->registers.values[arch.pc],
        .registers_at = keeps_registers ? (uint32_t)stack->word_count + 1 : 0,
        .kind = cursor->kind,
        .trust = cursor->trust,
        .is_signal_return = cursor->is_signal_return,
        .may_be_stale = cursor->may_be_stale,
    };
    size_t size = keeps_registers ? pack(stack, &cursor->registers) : 0;
    stack->frames[stack->count++] = frame;
    return sizeof frame + size;
}

void machine_stack_deinit(struct machine_stack *stack)
{
    free(stack->frames);
    free(stack->words);
}

struct registers machine_stack_registers(const struct machine_stack *stack, size_t index)
{
    const struct machine_frame *frame = &stack->frames[index];
    struct registers registers = {0};
    registers_set(&registers, arch.pc, frame->pc);
    size_t at = frame->registers_at;
    for (uint64_t kept = at ? stack->words[at - 1] : 0; kept; kept &= kept - 1)
        registers_set(&registers, __builtin_ctzll(kept), stack->words[at++]);
    return registers;
}
