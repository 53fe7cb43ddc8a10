#include "backtracer/symbols/inflater.h"

#include <isa-l/igzip_lib.h>
#include <sys/mman.h>
#include <zstd.h>
#include <zstd_errors.h>

#include "backtracer/util/alloc.h"
#include "backtracer/util/guard.h"

enum {
    DROP_SIZE = 1 << 20 /* a multiple of every page size */
};

struct inflater {
    enum compression compression;
    struct reader packed;
    size_t consumed; /* of `packed` */
    uint64_t window_start;
    size_t window_length;
    ZSTD_DCtx *zstd;
    struct inflate_state zlib;
    uint8_t window[INFLATER_WINDOW_SIZE];
};

static void restart(struct inflater *inflater)
{
    inflater->consumed = 0;
    inflater->window_start = 0;
    inflater->window_length = 0;
    if (inflater->compression == COMPRESSION_ZSTD) {
        ZSTD_DCtx_reset(inflater->zstd, ZSTD_reset_session_only);
    } else {
        isal_inflate_init(&inflater->zlib);
        inflater->zlib.crc_flag = ISAL_ZLIB;
    }
}

struct inflater *inflater_create(enum compression compression, struct reader packed)
{
    /* Not zeroed: a small section never touches most of these pages. */
    struct inflater *inflater = alloc_check(malloc(sizeof *inflater));
    inflater->compression = compression;
    inflater->packed = packed;
    inflater->zstd = compression == COMPRESSION_ZSTD ? alloc_check(ZSTD_createDCtx()) : NULL;
    restart(inflater);
    return inflater;
}

void inflater_destroy(struct inflater *inflater)
{
    if (inflater)
        ZSTD_freeDCtx(inflater->zstd);
    free(inflater);
}

/* These two return the length of the new window: 0 at the end and for corrupt data. */
static size_t fill_from_zlib(struct inflater *inflater)
{
    struct inflate_state *state = &inflater->zlib;
    state->next_in = (uint8_t *)inflater->packed.at + inflater->consumed;
    state->avail_in = MIN(inflater->packed.left - inflater->consumed, INT32_MAX);
    state->next_out = inflater->window;
    state->avail_out = sizeof inflater->window;
    if (isal_inflate(state) != ISAL_DECOMP_OK)
        return 0;
    inflater->consumed = state->next_in - inflater->packed.at;
    return sizeof inflater->window - state->avail_out;
}

static size_t fill_from_zstd(struct inflater *inflater)
{
    ZSTD_inBuffer in = {inflater->packed.at, inflater->packed.left, inflater->consumed};
    ZSTD_outBuffer out = {inflater->window, sizeof inflater->window, 0};
    /* A call stops at the end of a frame, and linkers write many. */
    do {
        size_t result = ZSTD_decompressStream(inflater->zstd, &out, &in);
        if (ZSTD_getErrorCode(result) == ZSTD_error_memory_allocation)
            guard_abandon(GUARD_OUT_OF_MEMORY);
        if (ZSTD_isError(result))
            return 0;
    } while (out.pos < out.size && in.pos < in.size);
    inflater->consumed = in.pos;
    return out.pos;
}

/* Or the whole compressed section would count as resident. */
static void drop_input(const struct inflater *inflater, size_t consumed_before)
{
    uintptr_t start = (uintptr_t)inflater->packed.at;
    uintptr_t end = (start + inflater->consumed) / DROP_SIZE * DROP_SIZE;
    if (end > start + consumed_before && end - DROP_SIZE >= start)
        madvise((void *)(end - DROP_SIZE), DROP_SIZE, MADV_DONTNEED);
}

static bool advance(struct inflater *inflater)
{
    /* Only the last window is short. */
    if (inflater->window_length % INFLATER_WINDOW_SIZE)
        return false;
    size_t before = inflater->consumed;
    inflater->window_start += inflater->window_length;
    inflater->window_length = inflater->compression == COMPRESSION_ZSTD ? fill_from_zstd(inflater)
                                                                        : fill_from_zlib(inflater);
    drop_input(inflater, before);
    return inflater->window_length > 0;
}

struct reader inflater_view(struct inflater *inflater, uint64_t offset)
{
    if (offset < inflater->window_start)
        restart(inflater);
    while (offset - inflater->window_start >= inflater->window_length) {
        if (!advance(inflater))
            return (struct reader){.failed = true};
    }
    size_t skipped = offset - inflater->window_start;
    return reader_over(inflater->window + skipped, inflater->window_length - skipped);
}
