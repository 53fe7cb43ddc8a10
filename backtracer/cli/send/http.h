/* Posts to one tracker, over a connection that is kept. Redirects are not followed. */
#pragma once

#include "backtracer/cli/send/reply.h"
#include "backtracer/cli/send/stop.h"
#include "backtracer/cli/send/tracker.h"

struct http {
    const struct libcurl *curl;
    CURL *handle;
    struct reply *reply; /* while it comes */
    char failure[256];
};

/* The tracker and `stop`, which cuts a request short when it is due, must outlive it. */
void http_init(struct http *http, const struct tracker *tracker, struct stop *stop);
void http_deinit(struct http *http);

/* The reply's `failure` is good until the next call. */
struct reply http_post(struct http *http, const struct buffer *body);
