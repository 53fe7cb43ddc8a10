#include "runtime-hook/signals/frame.h"

#include "runtime-hook/state/thread_state.h"

enum {
    FRAME_ALIGNMENT = 64 /* that of saved vector registers */
};

static bool holds(const stack_t *stack, uintptr_t sp)
{
    return sp - (uintptr_t)stack->ss_sp - 1 < stack->ss_size;
}

bool frame_is_on_alternate_stack(const struct arrival *arrival)
{
    const stack_t *stack = &arrival->context->uc_stack;
    return arch_came_from_kernel(arrival) && holds(stack, (uintptr_t)arrival->frame) &&
           !holds(stack, arch_sp(arrival->context) - arch_red_zone);
}

bool frame_interrupted_own_stack(const struct arrival *arrival)
{
    return thread_state.stack_top - arch_sp(arrival->context) < thread_state.stack_size;
}

/* The kernel does the writing, which grows the first thread's stack as a signal's frame would. */
static bool is_writable(uintptr_t start, uintptr_t end)
{
    for (uintptr_t at = start; at < end; at = (at | (SMALLEST_PAGE_SIZE - 1)) + 1) {
        if (sys_sigprocmask(SIG_BLOCK, 0, (uint64_t *)at) == -EFAULT)
            return false;
    }
    return start && start < end;
}

intptr_t frame_move(const struct arrival *arrival, size_t spare)
{
    const stack_t *stack = &arrival->context->uc_stack;
    uintptr_t start = (uintptr_t)arrival->frame;
    uintptr_t end = ((uintptr_t)stack->ss_sp + stack->ss_size) & -sizeof(uint64_t);
    uintptr_t shift =
        (arch_sp(arrival->context) - arch_red_zone - end) & -(uintptr_t)FRAME_ALIGNMENT;
    if (!is_writable(start + shift - spare, end + shift))
        return 0;
    /* Not memcpy, which the program may have replaced. */
    for (uintptr_t at = start; at < end; at += sizeof(uint64_t))
        *(volatile uint64_t *)(at + shift) = *(const uint64_t *)at;
    arch_mend_moved_context((ucontext_t *)((uintptr_t)arrival->context + shift), (intptr_t)shift);
    return (intptr_t)shift;
}
