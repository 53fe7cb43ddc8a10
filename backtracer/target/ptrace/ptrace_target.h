/* A target that we hold still ourselves, with or without a hook. */
#pragma once

#include "backtracer/base/arena.h"
#include "backtracer/target/ptrace/tracer.h"

struct ptrace_target {
    struct target target;
    struct tracer *tracer; /* NULL once the process runs again, or if a supervisor has it */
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
/* For one that another traces. It is not stopped, so only its sleeping threads have stacks. */
bool ptrace_target_init_running(struct ptrace_target *traced, pid_t pid);
void ptrace_target_deinit(struct ptrace_target *traced);

void ptrace_target_resume(struct ptrace_target *traced);

/* The rest is for any tracer. Words for a `problem` are as above. */
bool ptrace_is_available(struct buffer *problem);
pid_t ptrace_find_tracer(pid_t pid);
void ptrace_explain_refusal(pid_t pid, int error, struct buffer *problem);

/* Says which process it is, and where its files are. `auxiliary_vector` is that file of its. */
void ptrace_describe(struct target *target, const struct task *task, int auxiliary_vector,
                     struct arena *arena);
void ptrace_read_hostname(struct target *target, const struct task *task);

/* For `target_ops`. The last opens a path as we see it ourselves. */
void ptrace_read_memory(int memory, struct memory_read *reads, size_t count);
int ptrace_open_file(struct target *target, const char *path);
int ptrace_open_plain_file(const char *path);
