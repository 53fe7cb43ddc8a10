/*
 * A thread that produces the next pieces of a stream while its one reader works on the last.
 *
 * No guard reaches into the thread: the producer must not allocate, and a fault in it ends the
 * process. So this is for workers only.
 */
#pragma once

#include "backtracer/symbols/bytes/reader.h"

enum {
    READ_AHEAD_PIECE_SIZE = 512 << 10
};

/* Returns how many bytes it wrote. After 0 it is not called again. */
typedef size_t piece_producer(void *source, uint8_t *into, size_t capacity);

struct read_ahead;

/* NULL if there is no room for a thread. Otherwise `source` is the thread's until it is stopped. */
struct read_ahead *read_ahead_start(piece_producer *produce, void *source);
void read_ahead_stop(struct read_ahead *ahead);

/* The result lasts until the next call. It is empty from the end of the stream on. */
struct reader read_ahead_next(struct read_ahead *ahead);
