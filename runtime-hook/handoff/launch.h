/* Starts the backtracer as a child process, with nothing of the program's but stderr. */
#pragma once

#include <limits.h>
#include <stdbool.h>

#include "runtime-hook/report/report.h"

enum {
    REASON_MAX = 512,
    STATUS_UNKNOWN = -1
};

/* Shared with the child until it execs. */
struct launch {
    const struct crash_context *context;
    int64_t kill_at;
    bool has_stderr;
    int requester;       /* the connection of `inquest dump`, or -1 */
    int ends[2];         /* of the memory server's socket: ours and the child's */
    const char *failure; /* why it has not started, as a format that may take `path`; or NULL */
    long error;          /* -errno, for a failure */
    char path[PATH_MAX + 1];
};

/*
 * Makes the socket, with the hello waiting in it. False if there can be no backtracer.
 * `clone_error` is from sandbox_try_calls(): a socket is not safe to ask for if that could not try
 * it.
 */
bool launch_init(struct launch *launch, struct report *report, long clone_error);

/* Notes the failure, if this result of a clone is one. */
bool launch_check_clone(struct launch *launch, long result);

/* Returns the child's pid once it has exec'd or failed to, or -errno. */
long launch_start(struct launch *launch);

/* Serves the child if there is one, and closes the socket. Returns whether it said it was done. */
bool launch_serve(struct launch *launch, struct report *report, bool has_started);

/* Closes every descriptor from `first` on. For a child, which has a table of its own. */
void launch_close_from(int first);

/* Why there is no report, given the child's wait status. */
void launch_explain(const struct launch *launch, int status, char reason[REASON_MAX]);
