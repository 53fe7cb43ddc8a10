/* The backtracer's end of a request: what a hook was asked, and the way back to whoever asked. */
#pragma once

#include "backtracer/target/hook/hook_target.h"
#include "backtracer/target/request/request.h"

enum answer_part {
    ANSWER_DATA, /* a piece of the report */
    ANSWER_END,
    ANSWER_ERROR,
    ANSWER_PROGRESS, /* which is dropped if it would have to wait */
    ANSWER_AGAIN,    /* the heap may only have been caught changing */
};

bool answer_read_request(struct hook_target *hook, struct dump_request *request);

/* Any amount. False if the requester is gone or too slow. */
bool answer_send(const struct hook_target *hook, enum answer_part part, const char *text);

/* Only if the request offers layouts, and once. The reply is untrusted, and cut near `limit`. */
bool answer_ask_requester(const struct hook_target *hook, const struct buffer *query,
                          struct buffer *reply, size_t limit);
