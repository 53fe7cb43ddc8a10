/* Our end of the bell in protocol/dump_request.h: the socket that we listen on, and the signal. */
#pragma once

#include "backtracer/target/proc/sleep_clock.h"

struct bell {
    int listener;
    uint64_t nonce;
    struct task rung; /* the last time, if its tid is set */
    int rung_signal;
};

/* Listens where `task` can connect. Either way, bell_deinit() must follow. */
bool bell_init(struct bell *bell, const struct task *task, struct buffer *problem);
void bell_deinit(struct bell *bell);

/* Queues one of the two signals to the thread that it disturbs least. False if none would hear. */
bool bell_ring(struct bell *bell, const struct tasks *tasks, int signal);

/* Whether the thread that was rung has yet to take the signal, and is about to. */
bool bell_is_on_its_way(const struct bell *bell);

/* The connection that process `pid` has made, or -1. Anyone else's is dropped. */
int bell_accept(const struct bell *bell, pid_t pid);
