/*
 * zlib's format and gzip's checksum. ISA-L does the work; the bundle, which cannot link it
 * statically, links packaging/bundle/deflate.c in place of deflate.c.
 */
#pragma once

#include "backtracer/symbols/bytes/reader.h"

struct deflate_stream;

struct deflate_stream *deflate_stream_create(void);
void deflate_stream_destroy(struct deflate_stream *stream);

/*
 * Inflates from `packed`, starting at `*consumed`, which it advances. Returns how much it wrote: 0
 * at the end and for corrupt data. Once it has written anything, it allocates no more.
 */
size_t deflate_stream_read(struct deflate_stream *stream, struct reader packed, size_t *consumed,
                           uint8_t *into, size_t capacity);

uint32_t deflate_crc32(const uint8_t *bytes, size_t size);
