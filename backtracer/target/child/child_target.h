/*
 * A target that a supervisor holds at its exit. Only the tracer can read its registers, so the
 * supervisor makes the target, and a fork of the supervisor reads it.
 */
#pragma once

#include "backtracer/target/child/family.h"

struct child_target {
    struct target target;
    struct process_files files;
    int kept_map; /* the family's */
    struct threads threads;
    struct task task; /* the thread in `target.event`, as we number it */
    bool was_handled; /* a handler has had a signal of that thread's before */
    struct arena arena;
};

/* Whatever it returns, the deinit must follow. False if no thread can be read. */
bool child_target_init(struct child_target *child, const struct family *family,
                       const struct death *death);
void child_target_deinit(struct child_target *child);

/* In the fork, before the pipeline. False if the crash has had its report, as from a hook. */
bool child_target_open(struct child_target *child);

/* Once it has been released: waits until it has given its memory back. */
void child_target_await_end(struct child_target *child, struct deadline deadline);
