/*
 * A backtracer for a process that lives on must not be its child: exec would make its end a
 * SIGCHLD. So an intermediate process stands between them, which shares our memory, never execs,
 * and is invisible to wait(). It ends with its backtracer, maybe long after the threads resume.
 */
#pragma once

#include <stdalign.h>

#include "runtime-hook/handoff/launch.h"

/* Only `launch` is the caller's. */
struct intermediate {
    struct intermediate_state *state;
    struct launch launch;
    alignas(16) char stack[8 * 1024];
};

/* Needs the report lock. NULL if too many reports are unfinished. Release it unless it starts. */
struct intermediate *intermediate_claim(void);
void intermediate_release(struct intermediate *intermediate);

/*
 * Starts the launch. An awaited one must be passed to intermediate_await(). Any other is reaped on
 * its `exit_signal`, on a requester's last signal, or failing those by the next report.
 */
bool intermediate_start(struct intermediate *intermediate, bool is_awaited, int exit_signal);

/* Returns whether the backtracer succeeded. */
bool intermediate_await(struct intermediate *intermediate);

/* Returns whether there was one that had ended. */
bool intermediate_reap(void);

/* Before an exec: the new program could not know what to do with them. */
void intermediate_end_all(void);
