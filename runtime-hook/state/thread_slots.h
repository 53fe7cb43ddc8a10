/*
 * A slot per running thread: its alternate signal stack, without which a stack overflow could
 * not be reported, and what the crash path wants to know about it.
 *
 * Slots come from a pool that only grows. It takes no lock, so it is safe across fork and may be
 * walked from a signal handler. A stack's pages are untouched until a signal arrives on it.
 */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "protocol/crash_context.h"

struct thread_slot {
    _Atomic int32_t tid; /* 0 until the thread runs */
    bool is_unattended;  /* its thread will not release it */
    uint8_t destructor_rounds;
    void *start;
    void *argument;
    uintptr_t started_by;
    size_t stack_size; /* of the thread's own */
    char *signal_stack;
    struct slot_slab *slab;
    struct wire_origin origin;
};

/* That of each of our alternate stacks. */
extern size_t signal_stack_size;

/* Returns the first thread's stack, or NULL. A program that creates no other is spared the pool. */
char *thread_slots_init(void);

/* NULL if there is no memory. */
struct thread_slot *thread_slot_acquire(void);
void thread_slot_release(struct thread_slot *slot);

void thread_slots_visit(void (*visit)(int32_t tid, void *argument), void *argument);

/* `address`, or if a mapping of ours holds it, the end of that. */
uintptr_t thread_slots_skip(uintptr_t address);

/* Takes our mappings out of the memory that the program has locked. */
void thread_slots_unlock(void);
