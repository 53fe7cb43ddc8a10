/* A target that we hold still ourselves, with or without a hook. */
#pragma once

#include "backtracer/base/arena.h"
#include "backtracer/target/ptrace/tracer.h"

struct ptrace_target {
    struct target target;
    struct tracer *tracer; /* NULL once the process runs again */
    int memory;
    struct span libc;
    struct arena arena;
};

enum trace_outcome {
    TRACE_BEGUN,
    TRACE_IMPOSSIBLE, /* `problem` has been given words that follow "it cannot be traced: " */
    TRACE_REFUSED,    /* its hook is set to answer nobody. It was not touched, and must not be */
};

/* Stops the process. Whatever the outcome, the deinit must follow. */
enum trace_outcome ptrace_target_init(struct ptrace_target *traced, pid_t pid,
                                      struct deadline deadline, struct buffer *problem);
void ptrace_target_deinit(struct ptrace_target *traced);

void ptrace_target_resume(struct ptrace_target *traced);
