/*
 * Takes one report at a time to the tracker, marks what became of it, and knows when the next may
 * go. Its marks must be locked meanwhile.
 */
#pragma once

#include "backtracer/cli/send/http.h"
#include "backtracer/cli/send/marks.h"
#include "backtracer/cli/stored/stored_reports.h"

struct courier {
    const struct tracker *tracker;
    const struct options *options;
    struct stop stop;
    struct http http;
    struct marks marks;
    struct stored_reports symbols; /* for one round, since debug files may come later */

    struct deadline pause_end;   /* that the tracker asked for */
    struct deadline backoff_end; /* our own */
    unsigned failures;           /* in a row */
    int64_t wasted_ns;           /* in requests that failed */
    bool is_misconfigured;       /* as the latest request found */
    int mark_error;              /* an errno; nothing goes while it is set */
    size_t sent, set_aside;
};

bool courier_is_ready(struct courier *courier);

/* Adds symbols to the pipeline's report, which is from the file `path`, and sends it. */
enum fate courier_send(struct courier *courier, struct pipeline *pipeline, const char *path);

/* Sets aside what cannot be read. `problem` is a whole message. */
void courier_set_aside(struct courier *courier, const struct report_identity *id,
                       const char *problem);

/* Counts a failure, and holds the next report back: the more of them, the longer. */
void courier_back_off(struct courier *courier);
