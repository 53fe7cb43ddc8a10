/*
 * A backtracer for a process that lives on must not be its child: exec would make its end a
 * SIGCHLD. So a keeper stands between them, which shares our memory, never execs, and is invisible
 * to wait(). It ends with its backtracer, which may be long after the threads have resumed.
 */
#pragma once

#include <stdalign.h>

#include "runtime-hook/handoff/launch.h"

/* Only `launch` is the caller's. */
struct keeper {
    struct keeper_state *state;
    struct launch launch;
    alignas(16) char stack[8 * 1024];
};

/* With the turn held. NULL if too many reports are unfinished. Release it, unless it starts. */
struct keeper *keeper_claim(void);
void keeper_release(struct keeper *keeper);

/*
 * Starts the launch. An awaited keeper must be passed to
 * keeper_await(). Any other is reaped on its `exit_signal`, on a requester's last ring, or failing
 * those by the next report.
 */
bool keeper_start(struct keeper *keeper, bool is_awaited, int exit_signal);

/* Returns whether the backtracer succeeded. */
bool keeper_await(struct keeper *keeper);

/* Returns whether there was one that had ended. */
bool keeper_reap(void);

/* Before an exec: the new program could not know what to do with them. */
void keeper_end_all(void);
