#include "backtracer/symbols/bytes/read_ahead.h"

#include <errno.h>
#include <semaphore.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

#include "backtracer/target/proc/helper_thread.h"

enum {
    RING_LENGTH = 8
};

struct read_ahead {
    piece_producer *produce;
    void *source;
    pthread_t thread;
    sem_t filled, vacant;
    atomic_bool is_stopping;
    size_t taken;
    size_t lengths[RING_LENGTH];
    uint8_t ring[RING_LENGTH][READ_AHEAD_PIECE_SIZE];
};

static void *keep_ring_full(void *argument)
{
    struct read_ahead *ahead = argument;
    /* The guards' handler would jump onto the other thread's stack. */
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, NULL);

    for (size_t slot = 0, length = 1;; slot = (slot + 1) % RING_LENGTH) {
        TEMP_FAILURE_RETRY(sem_wait(&ahead->vacant));
        if (ahead->is_stopping)
            return NULL;
        if (length)
            length = ahead->produce(ahead->source, ahead->ring[slot], READ_AHEAD_PIECE_SIZE);
        ahead->lengths[slot] = length;
        sem_post(&ahead->filled);
    }
}

struct read_ahead *read_ahead_start(piece_producer *produce, void *source)
{
    struct read_ahead *ahead = calloc(1, sizeof *ahead);
    if (!ahead)
        return NULL;
    ahead->produce = produce;
    ahead->source = source;
    sem_init(&ahead->filled, 0, 0);
    sem_init(&ahead->vacant, 0, RING_LENGTH - 1); /* one slot is always the reader's */

    if (helper_thread_start(&ahead->thread, keep_ring_full, ahead))
        return ahead;
    free(ahead);
    return NULL;
}

void read_ahead_stop(struct read_ahead *ahead)
{
    if (!ahead)
        return;
    ahead->is_stopping = true;
    sem_post(&ahead->vacant);
    pthread_join(ahead->thread, NULL);
    free(ahead);
}

struct reader read_ahead_next(struct read_ahead *ahead)
{
    sem_post(&ahead->vacant);
    TEMP_FAILURE_RETRY(sem_wait(&ahead->filled));
    size_t slot = ahead->taken++ % RING_LENGTH;
    return reader_over(ahead->ring[slot], ahead->lengths[slot]);
}
