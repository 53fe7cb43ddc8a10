/* What the hook needs to know about the CPU's signal frames and system calls. */
#pragma once

#include "protocol/sleeping_call.h"
#include "runtime-hook/sys/sys.h"

/* A signal, as the kernel or an interposer has handed it to us. */
struct arrival {
    int64_t number;
    siginfo_t *info;
    ucontext_t *context;
    char *frame; /* the stack pointer at the entry */
};

/* Where it goes on: in `next`, with the same arguments, on a frame that lies `shift` further up. */
struct tail_call {
    intptr_t shift;
    signal_handler *next;
};

/*
 * The two handlers that the kernel has from us. Each calls dispatch_arrive(), and then makes the
 * tail call with nothing left on the stack, so `next` returns straight into the frame.
 */
void entry_default(int number, siginfo_t *info, void *context);
void entry_handled(int number, siginfo_t *info, void *context);

/* How far below the stack pointer a function may keep data. */
extern const size_t arch_red_zone;

/* False if a handler was called as a function, and has no frame of the kernel's beneath it. */
bool arch_came_from_kernel(const struct arrival *arrival);

/* For a context that has been copied by `shift`: mends the pointers within it. */
void arch_mend_moved_context(ucontext_t *context, intptr_t shift);

/* Whether the CPU keeps a second stack, which a frame that is abandoned would leave uneven. */
bool arch_has_shadow_stack(void);

/*
 * False unless the context is at the return from a system call. Fills in all of `call` that the
 * kernel left alone. Its number is then -1 if that, or an argument that matters, is lost.
 */
bool arch_read_call(const ucontext_t *context, struct sleeping_call *call, long *result);

/* Makes the context start the call again. */
void arch_repeat_call(ucontext_t *context, const struct sleeping_call *call);

/* Sets the signal mask and makes the call. It is between the two labels once the mask is set. */
long arch_sleep_in(const struct sleeping_call *call, const sigset_t *mask);
__attribute__((visibility("hidden"))) extern const char arch_sleep_start[], arch_sleep_end[];
