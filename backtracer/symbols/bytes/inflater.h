/*
 * A compressed section, seen through a window that moves forward.
 *
 * Only the last window that was asked for is kept. Nothing is inflated beyond it, but for the few
 * megabytes by which a thread runs ahead in a large section. Going back means starting again, so
 * callers ask in ascending order.
 */
#pragma once

#include "backtracer/symbols/bytes/reader.h"

enum {
    INFLATER_WINDOW_SIZE = 64 << 10 /* windows start at its multiples */
};

enum compression {
    COMPRESSION_ZLIB,
    COMPRESSION_ZSTD
};

struct inflater;

/* `packed` must be part of a mapped file: its pages are dropped once they have been read. `size` is
 * what it claims to inflate to. */
struct inflater *inflater_create(enum compression compression, struct reader packed, uint64_t size);
void inflater_destroy(struct inflater *inflater);

/* The lowest offset that can be viewed without starting again. */
uint64_t inflater_earliest(const struct inflater *inflater);

/*
 * The bytes from `offset` on, at least to a multiple of 8 KiB or to the end. Failed if the data is
 * corrupt or ends first.
 */
struct reader inflater_view(struct inflater *inflater, uint64_t offset);
