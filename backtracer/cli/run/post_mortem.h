/*
 * The reports on processes that the supervisor holds. Each is made by a fork, so one that hangs or
 * crashes costs only itself, and the other processes go on meanwhile.
 */
#pragma once

#include "backtracer/cli/run/oom_watch.h"
#include "backtracer/target/child/family.h"
#include "protocol/options.h"

struct post_mortems {
    /* Set by the caller, who zeroes the rest. */
    const struct options *options;
    struct family *family;
    struct oom_watch *oom;

    LIST_HEAD(, post_mortem) running;
    pid_t last_reporter; /* its signal may come after its end */
};

void post_mortems_begin(struct post_mortems *all, struct death *death);

/* Each is true if the signal, or the child that has ended, was a fork's. */
bool post_mortems_take_signal(struct post_mortems *all, const siginfo_t *info);
bool post_mortems_take_end(struct post_mortems *all, pid_t pid, int status);

/* Ends what has run out of time, and returns when to do so again. */
struct deadline post_mortems_enforce(struct post_mortems *all);
