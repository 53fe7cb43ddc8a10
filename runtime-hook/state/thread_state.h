/* What the hook keeps for each thread. Only that thread and its signal handlers touch it. */
#pragma once

#include <signal.h>
#include <stdbool.h>

#include "protocol/published.h"

/* See hidden_mask.h. */
struct hidden_mask {
    uint32_t hidden; /* none of these sets has a signal above 32 */
    uint32_t sentinel;
    uint32_t new_sentinel; /* the part of it that was blocked along with the hidden signals */
    uint32_t borrowed;     /* the part that the program did not ask for */
    int32_t disowned_by;   /* a vfork child that shares this record, and no longer goes by it */
};

struct thread_state {
    /* Its `signal_stack` is the bottom of ours, even if the program has put its own in its place.
     */
    struct wire_thread_facts facts;
    uintptr_t stack_top; /* of the thread's own, roughly; 0 if we did not see it start */
    size_t stack_size;
    stack_t shown_stack; /* the program's, where that was too small to use and ours stayed */
    struct hidden_mask mask;
    const sigset_t *suspend_mask;      /* inside sigsuspend() */
    struct continuation *continuation; /* see resume.c */
    struct wire_handled_signal handled;
};

extern _Thread_local struct thread_state thread_state;
