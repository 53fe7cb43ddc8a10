#include "backtracer/daemon/clients.h"

#include <string.h>
#include <sys/resource.h>

#include "backtracer/base/alloc.h"

enum {
    OWN_DESCRIPTORS = 16
};

void clients_init(struct clients *clients)
{
    struct rlimit limit = {0};
    getrlimit(RLIMIT_NOFILE, &limit);
    limit.rlim_cur =
        MAX(limit.rlim_cur, MIN(limit.rlim_max, CLIENTS_WAITING_MAX + OWN_DESCRIPTORS));
    setrlimit(RLIMIT_NOFILE, &limit);
    size_t room = less_or_zero(limit.rlim_cur, OWN_DESCRIPTORS);
    *clients = (struct clients){.waiting_max = MAX(MIN(room, CLIENTS_WAITING_MAX), 1)};
}

void clients_deinit(struct clients *clients)
{
    free(clients->all);
}

size_t clients_count_in(const struct clients *clients, enum client_state state)
{
    size_t count = 0;
    for (size_t i = 0; i < clients->count; i++)
        count += clients->all[i].state == state;
    return count;
}

static size_t held_by(const struct clients *clients, uid_t user, bool in_queue)
{
    size_t count = 0;
    for (size_t i = 0; i < clients->count; i++)
        count +=
            clients->all[i].user == user && (clients->all[i].state == CLIENT_WAITING) == in_queue;
    return count;
}

bool clients_add(struct clients *clients, int connection, uid_t user)
{
    size_t free_places = clients->waiting_max - clients_count_in(clients, CLIENT_WAITING);
    if (held_by(clients, user, true) >= free_places)
        return false;
    clients->all =
        alloc_grow(clients->all, &clients->capacity, clients->count + 1, sizeof *clients->all);
    clients->all[clients->count++] =
        (struct client){CLIENT_WAITING, user, connection, .due = DEADLINE_NEVER};
    return true;
}

void clients_remove(struct clients *clients, struct client *client)
{
    const struct client *end = clients->all + --clients->count;
    memmove(client, client + 1, (size_t)(end - client) * sizeof *client);
}

struct client *clients_next(const struct clients *clients)
{
    size_t free_handlers = CLIENTS_SERVED_MAX - clients_count_in(clients, CLIENT_SERVED) -
                           clients_count_in(clients, CLIENT_KILLED);
    const struct client *refused = NULL; /* spares a flood from one user the count for each */
    for (size_t i = 0; i < clients->count && free_handlers; i++) {
        struct client *client = &clients->all[i];
        if (client->state != CLIENT_WAITING || (refused && refused->user == client->user))
            continue;
        if (held_by(clients, client->user, false) < free_handlers)
            return client;
        refused = client;
    }
    return NULL;
}
