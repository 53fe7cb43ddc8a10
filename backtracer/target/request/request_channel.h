/* Our end of protocol/dump_request.h: the socket that we listen on, and the request signal. */
#pragma once

#include "backtracer/target/proc/sleep_clock.h"

struct request_channel {
    int listener;
    uint64_t nonce;
    struct task recipient; /* the last time, if its tid is set */
    int last_signal;
};

/* Listens where `task` can connect. Either way, request_channel_deinit() must follow. */
bool request_channel_init(struct request_channel *channel, const struct task *task,
                          struct buffer *problem);
void request_channel_deinit(struct request_channel *channel);

/* Queues one of the two signals to the thread that it disturbs least. False if none would hear. */
bool request_channel_signal(struct request_channel *channel, const struct tasks *tasks, int signal);

/* Whether the thread that was signalled has yet to take it, and is about to. */
bool request_channel_is_pending(const struct request_channel *channel);

/* False too if its thread has gone since, with or without it. */
bool request_channel_was_taken(const struct request_channel *channel);

/* The connection that process `pid` has made, or -1. Anyone else's is dropped. */
int request_channel_accept(const struct request_channel *channel, pid_t pid);
