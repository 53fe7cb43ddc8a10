/*
 * An evaluator is a machine frame of execute_ex(), or of the JIT's code, which borrows that frame.
 * Each runs the calls from one that C code made to the next. It is paired with them only if the
 * address of their entry is found where its starter keeps it.
 */
#pragma once

#include "backtracer/inspect/runtimes/php/calls.h"
#include "backtracer/unwind/memory_cfi.h"

struct php_evaluators {
    struct process *process;
    const struct machine_stack *stack;
    struct memory_cfi *cfi;
    uint64_t interpreter; /* execute_ex() */
};

void php_evaluators_deinit(struct php_evaluators *evaluators);

/* Sets the machine frame of each call whose place is known. False if that is none. */
bool php_evaluators_pair(const struct php_evaluators *evaluators, struct php_calls *calls);

/*
 * The line of a paired call that is the innermost, or 0. It is only for the hybrid interpreter,
 * which keeps its frame and its instruction in two registers at all times.
 */
uint32_t php_evaluators_line(const struct php_evaluators *evaluators,
                             const struct php_engine *engine, const struct php_call *call);
