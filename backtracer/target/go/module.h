/* The Go code in one of a process's images, and the functions of its runtime that matter to us. */
#pragma once

#include "backtracer/target/go/table.h"
#include "backtracer/target/process.h"

enum go_role {
    GO_ORDINARY,

    GO_SYSTEMSTACK,
    GO_PLACEHOLDER,
    GO_MCALL,
    GO_MORESTACK,
    GO_CALL_TO_C,
    GO_CALLBACK,
    GO_ENTRY_FROM_C,
    GO_SIGNAL_ENTRY,
    GO_PREEMPTION, /* a signal handler has made the interrupted code seem to call it */
    GO_SIGPANIC,   /* likewise, after a fault */

    GO_SIGNAL_HANDLER,
    GO_RELAY, /* under the handler, it passes SIGQUIT on or waits for the end */
    GO_DIE,
    GO_PANIC,
    GO_PANIC_HELPER, /* it only panics or throws, for its caller */
    GO_PANIC_DIVIDE,
    GO_FATAL_PANIC,
    GO_THROW,
    GO_THROW_PRINTER, /* the closure in it that prints its message */
};

struct go_code {
    struct go_module *module;
    uint64_t pc;
    struct go_function function;
    enum go_role role;
    int64_t frame_size; /* negative if unknown */
};

struct go_module {
    struct process *process;
    struct go_table table;
    struct go_code recent[61];

    bool threads_were_sought; /* see scheduler.h */
    struct go_thread *threads;
};

/* False unless `pc` is in a Go function. Other images cost a look at their notes, once. */
bool go_code_at(struct process *process, uint64_t pc, struct go_code *code);
