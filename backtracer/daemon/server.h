/*
 * The daemon's main process. It accepts connections, forks a worker for each, and kills one that is
 * late. It never reads a byte from a client.
 */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "backtracer/util/buffer.h"
#include "backtracer/util/deadline.h"
#include "protocol/options.h"

/* Later clients wait in the socket's queue. */
enum {
    DAEMON_WORKERS_MAX = 32
};

struct daemon_worker {
    pid_t pid;
    struct deadline kill_at;
};

struct daemon {
    const struct options *options;
    int listener;
    int signals;
    ino_t socket_inode;
    struct daemon_worker workers[DAEMON_WORKERS_MAX];
    size_t worker_count;
};

/* Starts to listen on `options->socket`. On failure, `problem` says why. */
bool daemon_init(struct daemon *daemon, const struct options *options, struct buffer *problem);

/* Returns after SIGTERM or SIGINT, once the socket is gone and the reports in hand are out. */
void daemon_run(struct daemon *daemon);
