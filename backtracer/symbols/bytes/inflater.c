#include "backtracer/symbols/bytes/inflater.h"

#include <sys/mman.h>
#include <zstd.h>
#include <zstd_errors.h>

#include "backtracer/base/alloc.h"
#include "backtracer/base/guard.h"
#include "backtracer/symbols/bytes/deflate.h"
#include "backtracer/symbols/bytes/read_ahead.h"

enum {
    FIRST_STEP_SIZE = 8 << 10,
    DROP_SIZE = 1 << 20,         /* a multiple of every page size */
    THREAD_WORTHY_SIZE = 8 << 20 /* compressed; below it the thread's memory outweighs the gain */
};
_Static_assert(READ_AHEAD_PIECE_SIZE % INFLATER_WINDOW_SIZE == 0, "a piece serves as a window");

struct inflater {
    uint64_t size;
    enum compression compression;
    struct reader packed;
    uint64_t window_start;
    struct reader window;
    struct read_ahead *ahead; /* while there is one, the fields below are its thread's */

    size_t consumed; /* of `packed` */
    ZSTD_DCtx *zstd;
    struct deflate_stream *zlib;
    uint8_t own_window[INFLATER_WINDOW_SIZE];
};

static void stop(struct inflater *inflater)
{
    read_ahead_stop(inflater->ahead);
    ZSTD_freeDCtx(inflater->zstd);
    deflate_stream_destroy(inflater->zlib);
}

static void start(struct inflater *inflater, enum compression compression, struct reader packed,
                  uint64_t size)
{
    /* The window is not zeroed: a small section never touches most of its pages. */
    memset(inflater, 0, offsetof(struct inflater, own_window));
    inflater->compression = compression;
    inflater->packed = packed;
    inflater->size = size;
    if (compression == COMPRESSION_ZSTD)
        inflater->zstd = alloc_check(ZSTD_createDCtx());
    else
        inflater->zlib = deflate_stream_create();
}

struct inflater *inflater_create(enum compression compression, struct reader packed, uint64_t size)
{
    struct inflater *inflater = alloc_check(malloc(sizeof *inflater));
    start(inflater, compression, packed, size);
    return inflater;
}

void inflater_destroy(struct inflater *inflater)
{
    if (inflater)
        stop(inflater);
    free(inflater);
}

uint64_t inflater_earliest(const struct inflater *inflater)
{
    return inflater->window_start;
}

/* Returns how much it wrote: 0 at the end and for corrupt data. */
static size_t fill_from_zstd(struct inflater *inflater, void *into, size_t capacity)
{
    ZSTD_inBuffer in = {inflater->packed.at, inflater->packed.left, inflater->consumed};
    ZSTD_outBuffer out = {into, capacity, 0};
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
    uintptr_t first = (uintptr_t)inflater->packed.at;
    uintptr_t end = (first + inflater->consumed) / DROP_SIZE * DROP_SIZE;
    if (end > first + consumed_before && end - DROP_SIZE >= first)
        madvise((void *)(end - DROP_SIZE), DROP_SIZE, MADV_DONTNEED);
}

static size_t fill(void *source, uint8_t *into, size_t capacity)
{
    struct inflater *inflater = source;
    size_t before = inflater->consumed;
    size_t length = inflater->compression == COMPRESSION_ZSTD
                        ? fill_from_zstd(inflater, into, capacity)
                        : deflate_stream_read(inflater->zlib, inflater->packed, &inflater->consumed,
                                              into, capacity);
    drop_input(inflater, before);
    return length;
}

/* zstd allocates as it goes, which the thread may not. */
static bool deserves_thread(const struct inflater *inflater)
{
    return inflater->compression == COMPRESSION_ZLIB && inflater->packed.left >= THREAD_WORTHY_SIZE;
}

static bool has_more_of_first_window(const struct inflater *inflater)
{
    return inflater->size > INFLATER_WINDOW_SIZE && inflater->window_start == 0 &&
           inflater->window.left < INFLATER_WINDOW_SIZE &&
           inflater->window.left % FIRST_STEP_SIZE == 0;
}

/*
 * Often only the first unit is wanted, such as libc's for the frames below main. A section that
 * fits the window is inflated at once, which verifies its checksum.
 */
static bool extend_first_window(struct inflater *inflater)
{
    size_t had = inflater->window.left;
    size_t step = MIN(MAX(had, FIRST_STEP_SIZE), INFLATER_WINDOW_SIZE - had);
    size_t added = fill(inflater, inflater->own_window + had, step);
    inflater->window = reader_over(inflater->own_window, had + added);
    return added > 0;
}

static bool advance(struct inflater *inflater)
{
    if (has_more_of_first_window(inflater))
        return extend_first_window(inflater);
    /* Only the last window is short. */
    if (inflater->window.left % INFLATER_WINDOW_SIZE)
        return false;
    inflater->window_start += inflater->window.left;
    if (inflater->window_start == INFLATER_WINDOW_SIZE && !inflater->ahead &&
        deserves_thread(inflater))
        inflater->ahead = read_ahead_start(fill, inflater);
    uint8_t *own = inflater->own_window;
    inflater->window = inflater->ahead
                           ? read_ahead_next(inflater->ahead)
                           : reader_over(own, fill(inflater, own, INFLATER_WINDOW_SIZE));
    return inflater->window.left > 0;
}

struct reader inflater_view(struct inflater *inflater, uint64_t offset)
{
    if (offset < inflater->window_start) {
        stop(inflater);
        start(inflater, inflater->compression, inflater->packed, inflater->size);
    }
    while (offset - inflater->window_start >= inflater->window.left) {
        if (!advance(inflater))
            return (struct reader){.failed = true};
    }
    struct reader rest = inflater->window;
    reader_take(&rest, offset - inflater->window_start);
    return rest;
}
