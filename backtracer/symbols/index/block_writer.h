/*
 * Stores the contents of a cache entry as its file: packed blocks, then the plain part.
 *
 * A thread packs the blocks, so that the tables at the end of the contents can be made meanwhile.
 */
#pragma once

#include "backtracer/symbols/cache/cache_format.h"

struct block_writer;

/* The packed part, which is final but for the header in its first block. */
struct packed_part {
    int fd;                            /* holds the contents */
    struct reader bytes;               /* the part, as it is mapped from there */
    struct reader info, abbreviations; /* the debug file's, in the same mapping */
};

struct block_writer *block_writer_start(int output, struct packed_part part);

/* For when the contents are whole, with this header. Frees the writer. Returns 0 or an errno. */
int block_writer_finish(struct block_writer *writer, const struct cache_header *header);
