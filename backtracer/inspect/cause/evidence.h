/* What the parts of the diagnosis work from. Each looks at one family of signals. */
#pragma once

#include "backtracer/inspect/inspection.h"

struct evidence {
    struct inspection *inspection;
    struct report *report;
    struct process *process;
    /* The signal to explain and its moment: the first one, if a handler went on to abort. */
    const struct signal_info *signal;
    const struct registers *registers;
    const struct stack *stack;          /* the crashed thread's */
    const struct machine_stack *frames; /* likewise */
    size_t first_frame; /* the machine frame that got the signal: those before it are a handler's */
};

PRINTF_LIKE(3)
void evidence_conclude(const struct evidence *evidence, enum cause_kind kind, const char *format,
                       ...);

/* Names the recursion, if there is one. The size is 0 if unknown. */
void conclude_stack_overflow(const struct evidence *evidence, uint64_t stack_size);

void diagnose_memory_fault(const struct evidence *evidence);
void diagnose_abort(const struct evidence *evidence);

/* These conclude only if they return true. */
bool diagnose_stack_overflow(const struct evidence *evidence);
bool diagnose_go(const struct evidence *evidence);
bool diagnose_panic(const struct evidence *evidence);
bool diagnose_rust_allocation(const struct evidence *evidence);
bool diagnose_terminate(const struct evidence *evidence);
bool diagnose_v8_memory(const struct evidence *evidence);

/* Adds the answer that the symbols stage has given, if it fits the cause. */
void diagnose_expression(const struct evidence *evidence, struct question *question);

/* If V8 chose to die, puts its reason in place of the summary. The kind stays. */
void v8_add_message(const struct evidence *evidence);

/* What glibc said about this thread's abort, or NULL. */
const char *libc_message_read(const struct evidence *evidence);
