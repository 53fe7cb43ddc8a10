/*
 * One question about a running process. If we may, we trace it and make the report ourselves, which
 * takes none of its memory and none of its system calls. Otherwise we ask its hook.
 */
#pragma once

#include "backtracer/cli/flags.h"
#include "backtracer/pipeline.h"

struct inquiry {
    pid_t pid;
    struct options needs; /* resolved. `sanitize` is set too if a traced process asks for it */
    struct dump_request request; /* its options are made from `needs` */

    /* Gets the report, in a pipeline that has no target if it is the hook's. Returns any problem.
     */
    const char *(*show)(struct inquiry *inquiry, struct pipeline *pipeline);
    /* Their argument is the inquiry. With `receive`, a hook's answer goes there and not to `show`.
     */
    struct answer_listener answer;
    struct heap_listener heap;
    bool is_traced_already; /* for good, as by a supervisor: only its hook can stop it */

    /* The caller zeroes the rest. */
    struct deadline deadline;
    struct memory_budget memory;
    bool went_to_hook;
    struct buffer collected;
};

/*
 * From here on, this process keeps to its memory budget. `problem` says why there is no report, in
 * words that follow "cannot dump process 12: ".
 */
bool inquiry_run(struct inquiry *inquiry, struct buffer *problem);

/* Ends the command with status 2 if it is none. */
pid_t inquiry_parse_pid(const struct flags *flags, const char *argument);

/* Takes a command's arguments, which must be one process id, or ends it with status 2. */
pid_t inquiry_take_pid(const struct flags *flags, char **arguments);
