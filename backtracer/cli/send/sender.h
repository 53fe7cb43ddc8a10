/* The run of `inquest send`: rounds over the directory, the waits between them, and when to end. */
#pragma once

#include "backtracer/cli/send/tracker.h"

enum {
    EXIT_SET_ASIDE = 3
};

struct send_request {
    const char *directory;
    const char *state; /* where the marks go, or NULL */
    bool follows;
    int64_t patience_ms; /* for all waits and failures together, unless it follows */
    const struct options *options;
};

/* Returns the exit status. */
int sender_run(const struct tracker *tracker, const struct send_request *request);
