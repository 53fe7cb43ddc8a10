/*
 * The daemon's main process. It only accepts connections, and forks a worker for each, so it never
 * reads a byte from a client.
 */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "backtracer/util/buffer.h"
#include "protocol/options.h"

/* Later clients wait in the socket's queue. */
enum {
    DAEMON_WORKERS_MAX = 32
};

struct daemon {
    const struct options *options;
    int listener;
    int signals;
    ino_t socket_inode;
    size_t worker_count;
};

/* Starts to listen on `options->socket`. On failure, `problem` says why. */
bool daemon_init(struct daemon *daemon, const struct options *options, struct buffer *problem);

/* Returns after SIGTERM or SIGINT, once the socket is gone and the reports in hand are out. */
void daemon_run(struct daemon *daemon);
