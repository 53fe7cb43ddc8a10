/*
 * The daemon's clients, waiting or being served, and whose turn it is.
 *
 * Handlers and places in the queue are shared out by one rule: a user gets another only while they
 * hold fewer than are free. So one user has at most half, the next half of the rest, and a newcomer
 * finds room unless many users are busy.
 */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "backtracer/base/deadline.h"

enum {
    CLIENTS_SERVED_MAX = 32,
    CLIENTS_WAITING_MAX = 2048
};

enum client_state {
    CLIENT_WAITING,
    CLIENT_SERVED,
    CLIENT_KILLED,
    /* A file system that hangs can keep its handler from dying. That costs only its own user. */
    CLIENT_STUCK,
};

struct client {
    enum client_state state;
    uid_t user;
    int connection; /* while it waits */
    pid_t handler;
    struct deadline due; /* when it moves to the next state */
};

/* In the order of their arrival. */
struct clients {
    struct client *all;
    size_t count;
    size_t capacity;
    size_t waiting_max;
};

void clients_init(struct clients *clients);
void clients_deinit(struct clients *clients);

/* False if its user has too many waiting. */
bool clients_add(struct clients *clients, int connection, uid_t user);
void clients_remove(struct clients *clients, struct client *client);

/* The oldest of those who may have a handler now, or NULL. */
struct client *clients_next(const struct clients *clients);

size_t clients_count_in(const struct clients *clients, enum client_state state);
