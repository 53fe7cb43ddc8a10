#include "runtime-hook/interpose/signal_stacks.h"

#include <sys/auxv.h>

#include "runtime-hook/interpose/next.h"
#include "runtime-hook/signals/dispatch.h"
#include "runtime-hook/thread_slots.h"
#include "runtime-hook/thread_state.h"

enum {
    OUR_FRAMES_SIZE = 3072
};

static const stack_t no_stack = {.ss_flags = SS_DISABLE};

static stack_t our_stack(void)
{
    return (stack_t){.ss_sp = (void *)thread_state.facts.signal_stack,
                     .ss_size = signal_stack_size};
}

/* Changes the stack unless another's is in place. One system call, where it is not. */
static bool replace_unless_foreign(const stack_t *stack)
{
    stack_t found = no_stack;
    if (SYS(sigaltstack, stack, &found) < 0)
        return false;
    if (!(found.ss_flags & SS_DISABLE) && found.ss_sp != our_stack().ss_sp)
        SYS(sigaltstack, &found, NULL);
    return true;
}

void signal_stack_adopt(char *bottom)
{
    thread_state.facts.signal_stack = (uintptr_t)bottom;
    stack_t ours = our_stack();
    if (bottom && !replace_unless_foreign(&ours))
        thread_state.facts.signal_stack = 0;
}

bool signal_stack_give_up(void)
{
    if (thread_state.facts.signal_stack && !replace_unless_foreign(&no_stack))
        return false;
    thread_state.facts.signal_stack = 0;
    return true;
}

EXPORT int sigaltstack(const stack_t *stack, stack_t *previous)
{
    stack_t ours = our_stack();
    stack_t asked = stack ? *stack : no_stack;
    bool is_set = !(asked.ss_flags & SS_DISABLE);
    /* The old MINSIGSTKSZ cannot hold a modern CPU's state. A signal on it would be a SIGSEGV. */
    bool is_too_small = is_set && asked.ss_size < getauxval(AT_MINSIGSTKSZ) + OUR_FRAMES_SIZE;
    if (is_set)
        dispatch_note_program_stack();
    int result = NEXT(sigaltstack)(stack, previous);
    if (result != 0 || !ours.ss_sp)
        return result;
    if (previous && previous->ss_sp == ours.ss_sp)
        *previous = thread_state.shown_stack.ss_size ? thread_state.shown_stack : no_stack;
    if (stack) {
        thread_state.shown_stack = is_too_small ? asked : no_stack;
        if (!is_set || is_too_small)
            SYS(sigaltstack, &ours, NULL);
    }
    return 0;
}
