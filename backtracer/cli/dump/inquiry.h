/*
 * One question about a running process. If we may, we trace it and find the answer ourselves, which
 * takes none of its memory and none of its system calls. Otherwise we ask its hook.
 */
#pragma once

#include "backtracer/job/ptrace_job.h"
#include "protocol/dump_request.h"

struct inquiry {
    pid_t pid;
    struct deadline deadline;
    struct memory_budget memory;
    struct buffer obstacle; /* to tracing */

    /* For the hook. */
    struct wire_dump_request request; /* its header and its deadline are filled in for you */
    /* Gets the payload of each data record, which is untrusted. Returns NULL, or a problem. */
    const char *(*receive)(void *argument, const char *bytes, size_t size);
    void *argument;
    void (*show_progress)(void *argument, const char *words); /* may be NULL. Untrusted too */
};

/* From here on, this process keeps to its memory budget. */
void inquiry_init(struct inquiry *inquiry, pid_t pid, const struct options *options);
void inquiry_deinit(struct inquiry *inquiry);

/*
 * In these, `problem` says why there is no answer, in words that follow "cannot dump process 12: ".
 * `work` must be zeroed. After TRACE_IMPOSSIBLE there is no problem yet, and the hook is next.
 */
enum trace_outcome inquiry_trace(struct inquiry *inquiry, struct ptrace_job *work,
                                 const char *selector, const struct options *needs,
                                 struct buffer *problem);

/*
 * A hook that is busy, or is replaced by an exec, is asked again until the deadline, and one that
 * caught its heap changing is asked a few times more.
 */
bool inquiry_ask_hook(const struct inquiry *inquiry, struct buffer *problem);

/* Adds to an answer that will be parsed. Returns NULL, or why it cannot be. */
const char *inquiry_collect(const struct inquiry *inquiry, struct buffer *answer, const char *bytes,
                            size_t size);

/* Takes a command's arguments, which must be one process id, or ends it with status 2. */
struct flags;
pid_t inquiry_take_pid(const struct flags *flags, char **arguments);
