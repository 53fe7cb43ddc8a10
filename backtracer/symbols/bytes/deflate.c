#include "backtracer/symbols/bytes/deflate.h"

#include <isa-l/crc.h>
#include <isa-l/igzip_lib.h>

#include "backtracer/base/alloc.h"

enum {
    SMALL_RATION = 1024
};

struct deflate_stream {
    struct inflate_state state;
};

struct deflate_stream *deflate_stream_create(void)
{
    /* Not zeroed: a small section never touches most of these pages. */
    struct deflate_stream *stream = alloc_check(malloc(sizeof *stream));
    isal_inflate_init(&stream->state);
    stream->state.crc_flag = ISAL_ZLIB;
    return stream;
}

void deflate_stream_destroy(struct deflate_stream *stream)
{
    free(stream);
}

size_t deflate_stream_read(struct deflate_stream *stream, struct reader packed, size_t *consumed,
                           uint8_t *into, size_t capacity)
{
    struct inflate_state *state = &stream->state;
    /* Whatever the room, ISA-L fills a buffer of its own for as long as it has input. */
    size_t ration = capacity < sizeof state->tmp_out_buffer / 2 ? SMALL_RATION : INT32_MAX;
    state->next_out = into;
    state->avail_out = capacity;
    do {
        state->next_in = (uint8_t *)packed.at + *consumed;
        state->avail_in = MIN(packed.left - *consumed, ration);
        if (isal_inflate(state) != ISAL_DECOMP_OK)
            return 0;
        *consumed = state->next_in - packed.at;
    } while (state->avail_out && !state->avail_in && *consumed < packed.left &&
             state->block_state != ISAL_BLOCK_FINISH);
    return capacity - state->avail_out;
}

uint32_t deflate_crc32(const uint8_t *bytes, size_t size)
{
    return crc32_gzip_refl(0, bytes, size);
}
