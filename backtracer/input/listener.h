/* What a search for reports tells its caller. Nothing that a call is given outlives that call. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "backtracer/base/json/tree.h"

struct report_origin {
    const char *file;    /* as a message would name it */
    size_t line;         /* that the report starts on */
    const char *service; /* the log record's unit, container or pod, or NULL */
    const char *tag;     /* a less sure name, from syslog or logfmt, or NULL */
};

struct search_outcome {
    const char *path;
    size_t reports;      /* damaged ones too */
    const char *problem; /* a whole message, or NULL */
    bool is_unreadable;  /* wholly or in part. Any other problem is that it holds no report */
};

/* Only `found` and `damaged` must be set. */
struct report_listener {
    void (*found)(void *argument, const struct report_origin *origin, struct json *report);
    /* `problem` goes on from "the report", as in "is cut short". */
    void (*damaged)(void *argument, const struct report_origin *origin, const char *problem);
    /*
     * Is offered a line from its {"inquest": to its end, where there is a NUL. Returns the length
     * of the report to take it unparsed, or 0 to have it parsed and passed on as any other.
     */
    size_t (*offered)(void *argument, const struct report_origin *origin, const char *text,
                      size_t length);
    /* After each path that was asked for, and each file in a directory that cannot be read. */
    void (*searched)(void *argument, const struct search_outcome *outcome);
    /* In bytes as they are stored. `total` is 0 if it is not known, as with a pipe. */
    void (*progressed)(void *argument, uint64_t done, uint64_t total);
    void *argument;
};
