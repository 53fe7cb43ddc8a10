/*
 * Where reports go and how to be let in there, from a flag or from the variables that the
 * protocol's own clients read. No message quotes any part of either.
 */
#pragma once

#include <stdbool.h>

#include "backtracer/cli/send/libcurl.h"
#include "backtracer/cli/send/secrets.h"
#include "protocol/options.h"

struct tracker {
    const struct libcurl *curl;
    enum option_format format; /* FORMAT_SENTRY or FORMAT_OTLP */
    const char *name;          /* for messages */
    const char *url;           /* to post to */
    const char *place;         /* its host, port and path: the same after a change of key */
    struct curl_slist *headers;
    /* Paths, or NULL. */
    const char *authorities, *authority_directory, *client_certificate, *client_key;
    long timeout_ms; /* of a request; 0 for none */
    struct secrets secrets;
    struct arena arena;
};

/*
 * `dsn` and `url` are the flags: NULL if absent, and "" to name the protocol alone. Returns NULL,
 * or what is wrong with the settings. Call tracker_deinit() either way.
 */
const char *tracker_init(struct tracker *tracker, const struct libcurl *curl, const char *dsn,
                         const char *url);
void tracker_deinit(struct tracker *tracker);
