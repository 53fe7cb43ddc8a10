/* What a tracker answered, all of it untrusted, and what that means under its protocol. */
#pragma once

#include <stdbool.h>

#include "backtracer/cli/send/secrets.h"
#include "protocol/options.h"

enum {
    PAUSE_MAX_MS = 24 * 60 * 60 * 1000
};

struct reply {
    long status;         /* 0 if none came */
    const char *failure; /* why none came, in words that are not the server's */
    bool is_our_failure; /* which trying again will not mend */
    bool is_web_page;
    bool has_retry_after;
    double retry_after;        /* in seconds */
    struct buffer rate_limits; /* every X-Sentry-Rate-Limits, joined by commas */
    struct buffer body;
};

enum fate {
    FATE_ACCEPTED,
    FATE_REFUSED,   /* this report, for good */
    FATE_TOO_LARGE, /* likewise, unless it shrinks */
    FATE_THROTTLED,
    FATE_FAILED,       /* for now */
    FATE_MISCONFIGURED /* no report would fare better, until somebody mends a setting */
};

struct judgement {
    enum fate fate;
    int64_t pause_ms;     /* that the server asks for, even with a report accepted */
    struct buffer reason; /* has no secret. For an accepted report, a warning or nothing */
};

void reply_deinit(struct reply *reply);
void judgement_deinit(struct judgement *judgement);

struct judgement reply_judge(const struct reply *reply, enum option_format format,
                             const struct secrets *secrets);
