#include "runtime-hook/interpose/signal_stacks.h"

#include <sys/auxv.h>

#include "runtime-hook/signals/dispatch.h"
#include "runtime-hook/state/next.h"
#include "runtime-hook/state/thread_slots.h"
#include "runtime-hook/state/thread_state.h"

enum {
    OUR_FRAMES_SIZE = 3072
};

static const stack_t no_stack = {.ss_flags = SS_DISABLE};

/* Changes the stack unless another's is in place. One system call, where it is not. */
static bool replace_unless_foreign(const stack_t *stack)
{
    stack_t found = no_stack;
    if (SYS(sigaltstack, stack, &found) < 0)
        return false;
    if (!(found.ss_flags & SS_DISABLE) && (uintptr_t)found.ss_sp != thread_state.facts.signal_stack)
        SYS(sigaltstack, &found, NULL);
    return true;
}

void signal_stack_adopt(char *bottom)
{
    thread_state.facts.signal_stack = (uintptr_t)bottom;
    if (bottom &&
        !replace_unless_foreign(&(stack_t){.ss_sp = bottom, .ss_size = signal_stack_size}))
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
    stack_t *shown = &thread_state.shown_stack;
    stack_t asked = *(stack && !(stack->ss_flags & SS_DISABLE) ? stack : &no_stack);
    if (asked.ss_size)
        dispatch_note_program_stack();
    int result = NEXT(sigaltstack)(stack, previous);
    void *ours = (void *)thread_state.facts.signal_stack;
    if (result != 0 || !ours)
        return result;
    if (previous && previous->ss_sp == ours)
        *previous = *(shown->ss_size ? shown : &no_stack);
    if (!stack)
        return 0;
    /* The old MINSIGSTKSZ cannot hold a modern CPU's state. A signal on it would be a SIGSEGV. */
    *shown = asked;
    if (asked.ss_size < getauxval(AT_MINSIGSTKSZ) + OUR_FRAMES_SIZE)
        SYS(sigaltstack, &((stack_t){.ss_sp = ours, .ss_size = signal_stack_size}), NULL);
    else
        shown->ss_size = 0;
    return 0;
}
