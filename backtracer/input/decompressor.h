/*
 * The bytes of a file or a pipe, in order: as they are, or out of gzip, zstd, xz, bzip2 or lz4.
 * The contents tell which, not the name.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

struct decompressor;

/* `fd` stays the caller's. A failure shows at the first read. */
struct decompressor *decompressor_create(int fd);
void decompressor_destroy(struct decompressor *decompressor);

/* The size of the next block, which lasts until the next call. 0 at the end, or on an error. */
size_t decompressor_read(struct decompressor *decompressor, const void **block);

/* Why reading ended early, or NULL. */
const char *decompressor_error(struct decompressor *decompressor);

/* How many of the stored bytes have been used. */
uint64_t decompressor_position(struct decompressor *decompressor);
