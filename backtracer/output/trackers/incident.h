/* What every tracker asks of a report: how bad, what kind of thing, in what words, and when. */
#pragma once

#include "backtracer/report/report.h"

enum severity {
    SEVERITY_INFO,
    SEVERITY_ERROR, /* the process lives, but is stuck or short of memory */
    SEVERITY_FATAL,
};

struct incident {
    enum severity severity;
    const char *kind;       /* as in a JSON report */
    const char *cause;      /* its kind, or NULL */
    const char *type;       /* such as SIGSEGV. NULL for a dump in which nothing is wrong */
    const char *message;    /* never NULL */
    const char *last_words; /* those that the message does not hold whole, or NULL */
    int64_t time_ns;        /* since the epoch; 0 if it is unknown */
};

struct incident incident_of(const struct report *report, struct arena *arena);

/* `text` itself, or its start and "..." in at most `limit` bytes. Takes NULL. */
const char *incident_clip(struct arena *arena, const char *text, size_t limit);
