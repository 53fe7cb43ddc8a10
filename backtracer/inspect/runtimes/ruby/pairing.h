/*
 * Finds the machine frame of each run, with no symbol. rb_vm_exec() keeps a tag, Ruby's record of a
 * setjmp(), in its own frame, and a fiber's tags are linked. Other functions have tags too: one is
 * a run's if the interpreter or compiled code lies between it and the next tag inwards.
 */
#pragma once

#include "backtracer/inspect/runtimes/ruby/control.h"

/* What is learnt from one thread serves the next. Zeroed, it is ready. */
struct ruby_pairing {
    struct memory_cfi *cfi;
    struct address_table functions; /* by the address of an instruction */
    uint64_t vm_exec;               /* where that function starts, once it has been seen */
};

/* In place of a machine frame, for a run whose first control frame has only just been pushed. */
#define RUBY_NOT_STARTED (SCRIPT_UNPAIRED - 1)

struct ruby_run {
    size_t machine; /* its innermost frame of the interpreter or compiled code, else `holder` */
    size_t holder;  /* the frame that has its tag */
    bool is_interpreted; /* in `machine` */
};

/* Innermost first. Those past `count` are unpaired. */
struct ruby_runs {
    struct ruby_run *all;
    size_t count, capacity;
};

void ruby_pairing_deinit(struct ruby_pairing *pairing);
void ruby_runs_deinit(struct ruby_runs *runs);

/* Whether the fiber is on this thread's stack. Under M:N a thread remembers one that has left. */
bool ruby_runs_on(const struct ruby *ruby, size_t thread, uint64_t ec);

void ruby_pair(struct ruby_pairing *pairing, const struct ruby *ruby, size_t thread, uint64_t ec,
               const struct ruby_stack *stack, struct ruby_runs *runs);
