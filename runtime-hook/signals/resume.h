/*
 * After a signal that the program would never have had, such as a dump's: puts the thread back into
 * the system call that the signal broke off. See protocol/sleeping_call.h for the kinds of call.
 */
#pragma once

#include "protocol/dump_request.h"
#include "runtime-hook/signals/arch.h"

/* When the signal came, and what its sender could tell about the call. Zeroed, it is nothing. */
struct call_hint {
    int64_t arrived_at;
    int64_t asleep_since;
    const struct wire_siginfo *siginfo; /* only if its sender may run code in this process */
};

struct tail_call resume_call(const struct arrival *arrival, const struct call_hint *hint);

/* The tail call that does nothing more. */
struct tail_call resume_as_is(void);
