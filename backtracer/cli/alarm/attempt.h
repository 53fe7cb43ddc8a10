/*
 * Work on a report, in a child that is killed before memory runs out. Attempts nest, and share one
 * claim: whoever takes it writes the report and is left to finish, so there is never a second.
 */
#pragma once

#include <stdatomic.h>

#include "backtracer/base/deadline.h"
#include "backtracer/cli/alarm/gauge.h"

struct watched {
    pid_t pid;
    int pidfd; /* -1 before Linux 5.3 */
};

/* Waits up to `timeout_ms` for that. */
bool watched_has_ended(const struct watched *program, int timeout_ms);

/* In memory that the attempts share, and zeroed at first. */
struct claim {
    atomic_int state;
    char problem[512]; /* why the last attempt failed */
};

struct attempt {
    struct claim *claim;
    const struct gauge *gauge;
    const struct watched *program;
    int64_t headroom_min;
    struct deadline deadline;
    int grace_ms;  /* after the program's end */
    pid_t subject; /* if set, the attempt also ends once this process has more than... */
    int64_t subject_bytes_max;
};

enum attempt_outcome {
    ATTEMPT_CLAIMED,
    ATTEMPT_FAILED, /* this and the next leave a `problem` */
    ATTEMPT_LACKED_MEMORY,
};

enum attempt_outcome attempt_run(const struct attempt *attempt, void (*work)(void *argument),
                                 void *argument);

/* For the work, just before it writes the report. */
void claim_take(struct claim *claim);
