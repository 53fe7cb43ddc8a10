/* By zlib, which is slower than ISA-L but comes as an archive. */
#include "backtracer/symbols/bytes/deflate.h"

#define ZLIB_CONST
#include <zlib.h>

#include "backtracer/base/alloc.h"
#include "backtracer/base/guard.h"

struct deflate_stream {
    z_stream state;
};

struct deflate_stream *deflate_stream_create(void)
{
    struct deflate_stream *stream = alloc_check(calloc(1, sizeof *stream));
    if (inflateInit(&stream->state) != Z_OK) {
        free(stream);
        guard_abandon(GUARD_OUT_OF_MEMORY);
    }
    return stream;
}

void deflate_stream_destroy(struct deflate_stream *stream)
{
    if (stream)
        inflateEnd(&stream->state);
    free(stream);
}

size_t deflate_stream_read(struct deflate_stream *stream, struct reader packed, size_t *consumed,
                           uint8_t *into, size_t capacity)
{
    z_stream *state = &stream->state;
    state->next_in = packed.at + *consumed;
    state->avail_in = MIN(packed.left - *consumed, INT32_MAX);
    state->next_out = into;
    state->avail_out = capacity;
    int result = inflate(state, Z_NO_FLUSH);
    if (result == Z_MEM_ERROR)
        guard_abandon(GUARD_OUT_OF_MEMORY);
    if (result != Z_OK && result != Z_STREAM_END)
        return 0;
    *consumed = state->next_in - packed.at;
    return capacity - state->avail_out;
}

uint32_t deflate_crc32(const uint8_t *bytes, size_t size)
{
    return crc32_z(0, bytes, size);
}
