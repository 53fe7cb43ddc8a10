#include "runtime-hook/interpose/signal_stacks.h"

#include <sys/auxv.h>

#include "runtime-hook/crash/sys.h"
#include "runtime-hook/interpose/next.h"
#include "runtime-hook/thread_state.h"

enum {
    OUR_FRAMES_SIZE = 2048
};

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

/* The old MINSIGSTKSZ cannot hold a modern CPU's state. Any signal on it would become a SIGSEGV. */
static bool is_too_small(const stack_t *stack)
{
    return !(stack->ss_flags & SS_DISABLE) &&
           stack->ss_size < getauxval(AT_MINSIGSTKSZ) + OUR_FRAMES_SIZE;
}

EXPORT int sigaltstack(const stack_t *stack, stack_t *previous)
{
    const stack_t *ours = thread_state.signal_stack;
    stack_t asked = stack ? *stack : no_stack;
    int result = NEXT(sigaltstack)(stack, previous);
    if (result != 0 || !ours)
        return result;
    if (previous && previous->ss_sp == ours->ss_sp)
        *previous = thread_state.shown_stack.ss_size ? thread_state.shown_stack : no_stack;
    if (stack) {
        thread_state.shown_stack = is_too_small(&asked) ? asked : no_stack;
        if ((asked.ss_flags & SS_DISABLE) || is_too_small(&asked))
            SYS(sigaltstack, ours, NULL);
    }
    return 0;
}
