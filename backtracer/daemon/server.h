/*
 * The daemon's main process. It accepts connections, forks a handler for each in its turn, and
 * kills one that is late. It never reads a byte from a client.
 */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "backtracer/base/buffer.h"
#include "backtracer/daemon/clients.h"
#include "protocol/options.h"

struct daemon {
    const struct options *options;
    int listener;
    int signals;
    ino_t socket_inode;
    struct clients clients;
};

/* Starts to listen on `options->socket`. On failure, `problem` says why. */
bool daemon_init(struct daemon *daemon, const struct options *options, struct buffer *problem);

/* Returns after SIGTERM or SIGINT, once the socket is gone and the reports in hand are out. */
void daemon_run(struct daemon *daemon);
