/* A target that has no hook, and that we hold still ourselves. It makes its own crash context. */
#pragma once

#include "backtracer/target/tracer.h"
#include "backtracer/util/arena.h"

struct ptrace_target {
    struct target target;
    struct tracer *tracer; /* NULL once the process runs again */
    int memory;
    struct arena arena;
};

/* Stops the process, or appends to `problem` why not. Either way, the deinit must follow. */
bool ptrace_target_init(struct ptrace_target *traced, pid_t pid, struct deadline deadline,
                        struct buffer *problem);
void ptrace_target_deinit(struct ptrace_target *traced);

void ptrace_target_resume(struct ptrace_target *traced);
