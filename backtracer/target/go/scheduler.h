/*
 * The runtime's records of its threads (m) and goroutines (g). They are found with no symbols and
 * no registers, since a stripped program lacks the one and a sleeping thread the other. The records
 * point to each other, and one counts only if they agree.
 */
#pragma once

#include "backtracer/arch/fault.h"
#include "backtracer/target/go/module.h"

struct goroutine {
    uint64_t address;
    uint64_t stack_low, stack_high;
    uint64_t panic;          /* the latest */
    uint64_t thread;         /* that runs it */
    uint64_t sp, pc, lr, fp; /* where it last left its stack */
};

/* The scheduler and C code run on a thread's `system` stack, and the program on `user`'s. */
struct go_stacks {
    struct goroutine system, user;
};

static inline bool goroutine_holds(const struct goroutine *goroutine, uint64_t sp)
{
    return sp >= goroutine->stack_low && sp < goroutine->stack_high;
}

/* Those of the thread that has `sp` in either. False unless it is running a goroutine. */
bool go_stacks_at(struct go_module *module, uint64_t sp, struct go_stacks *stacks);

/*
 * The fault for which the runtime made the code at `pc` and `sp` seem to call sigpanic. After a
 * call to a bad address, `pc` is where that call would return to, and `*is_bad_call` is set.
 */
bool go_fault_at(struct go_module *module, uint64_t pc, uint64_t sp, struct signal_info *signal,
                 bool *is_bad_call);
