#include "runtime-hook/crash/signal_frame.h"

#include <sys/param.h>

#include "runtime-hook/crash/dispatch.h"

/* The strictest that any part of a frame needs: that of x86-64's saved vector state. */
enum {
    FRAME_ALIGNMENT = 64
};

static bool is_on(const stack_t *stack, uintptr_t address)
{
    return address - (uintptr_t)stack->ss_sp <= stack->ss_size;
}

/* From the top, as a stack is used. The probes grow the first thread's, as the kernel would. */
static bool has_room(uintptr_t bottom, uintptr_t top)
{
    for (uintptr_t end = top; end > bottom; end = (end - 1) & -(uintptr_t)SMALLEST_PAGE_SIZE) {
        if (!sys_is_readable((const uintptr_t *)end - 1))
            return false;
    }
    return bottom < top;
}

intptr_t signal_frame_move(int number, siginfo_t *info, ucontext_t *context, uintptr_t frame)
{
    /* Another handler may have called us as a function, and then we must return to it. */
    const stack_t *alternate = &context->uc_stack;
    if (frame != arch_signal_frame(info, context) || !is_on(alternate, frame) ||
        is_on(alternate, arch_sp(context)))
        return 0;

    uintptr_t top = roundup((uintptr_t)alternate->ss_sp + alternate->ss_size, sizeof(uintptr_t));
    uintptr_t distance = (arch_sp(context) - arch_red_zone - top) & -(uintptr_t)FRAME_ALIGNMENT;
    if (!has_room(frame + distance, top + distance)) {
        dispatch_default(number, info, context);
        return -1;
    }
    /* Or the compiler would call memcpy, which the program may have replaced. */
    for (uintptr_t word = frame; word < top; word += sizeof word)
        *(volatile uintptr_t *)(word + distance) = *(const volatile uintptr_t *)word;
    arch_rebase_context((ucontext_t *)((uintptr_t)context + distance), distance);
    return (intptr_t)distance;
}
