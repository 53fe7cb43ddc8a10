#include "runtime-hook/interpose/signal_stacks.h"

#include "runtime-hook/crash/sys.h"
#include "runtime-hook/interpose/next.h"
#include "runtime-hook/thread_state.h"

static const stack_t no_stack = {.ss_flags = SS_DISABLE};

/* Changes the stack unless another's is in place. One system call, where it is not. */
static bool replace_unless_foreign(const stack_t *stack)
{
    stack_t found = no_stack;
    if (SYS(sigaltstack, stack, &found) < 0)
        return false;
    if (!(found.ss_flags & SS_DISABLE) && found.ss_sp != thread_state.signal_stack->ss_sp)
        SYS(sigaltstack, &found, NULL);
    return true;
}

void signal_stack_adopt(const stack_t *stack)
{
    thread_state.signal_stack = stack;
    replace_unless_foreign(stack);
}

bool signal_stack_give_up(void)
{
    if (!replace_unless_foreign(&no_stack))
        return false;
    thread_state.signal_stack = NULL;
    return true;
}

EXPORT int sigaltstack(const stack_t *stack, stack_t *previous)
{
    const stack_t *ours = thread_state.signal_stack;
    if (ours && stack && stack->ss_flags == SS_DISABLE)
        stack = ours;
    int result = NEXT(sigaltstack)(stack, previous);
    if (result == 0 && ours && previous && previous->ss_sp == ours->ss_sp)
        *previous = no_stack;
    return result;
}
