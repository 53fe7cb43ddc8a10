/* Our end of the bell in protocol/dump_request.h: the socket that we listen on, and the signal. */
#pragma once

#include "backtracer/target/tasks.h"

struct bell {
    int listener;
    uint64_t nonce;
    size_t turn; /* which of the threads that can hear it is next */
};

/* Listens where `task` can connect. Either way, bell_deinit() must follow. */
bool bell_init(struct bell *bell, const struct task *task, struct buffer *problem);
void bell_deinit(struct bell *bell);

/* Queues SIGURG or BELL_SPARE_SIGNAL to one thread. False if none would handle it just now. */
bool bell_ring(struct bell *bell, const struct tasks *tasks, int signal);

/* The connection that process `pid` has made, or -1. Anyone else's is dropped. */
int bell_accept(const struct bell *bell, pid_t pid);
