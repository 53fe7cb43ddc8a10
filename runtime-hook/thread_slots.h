/*
 * A slot per running thread: its alternate signal stack, without which a stack overflow could
 * not be reported, and what the crash path wants to know about it.
 *
 * Slots come from a pool that only grows. It takes no lock, so it is safe across fork and may be
 * walked from a signal handler. A stack's pages are untouched until a signal arrives on it.
 */
#pragma once

#include <signal.h>
#include <stdatomic.h>
#include <stdint.h>

#include "runtime-hook/thread_state.h"

struct thread_slot {
    _Atomic int32_t tid; /* 0 until the thread runs */
    union {
        void *(*posix)(void *);
        int (*c11)(void *);
    } start;
    void *argument;
    void *started_by;
    struct wire_origin origin;
    struct hidden_mask inherited_mask;
    int destructor_rounds;
    stack_t signal_stack;
    struct slot_slab *slab;
};

void thread_slots_init(size_t stack_span, size_t system_page_size);

/* NULL if there is no memory. */
struct thread_slot *thread_slot_acquire(void);
void thread_slot_release(struct thread_slot *slot);

void thread_slots_visit(void (*visit)(int32_t tid, void *argument), void *argument);
