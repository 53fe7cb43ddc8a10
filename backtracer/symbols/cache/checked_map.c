#include "backtracer/symbols/cache/checked_map.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/mman.h>
#include <zstd.h>

#include "backtracer/base/alloc.h"
#include "backtracer/base/guard.h"
#include "backtracer/symbols/bytes/deflate.h"
#include "backtracer/symbols/cache/delta_filter.h"

enum {
    FILTERED_SIZE_MAX = DELTA_GROWTH_MAX * CACHE_PACKED_BLOCK_SIZE
};

struct checked_map {
    struct checked_map *next;
    int fd;
    uint8_t *contents;
    uint64_t size;
    struct cache_packing packing;
    bool *is_open; /* for each CACHE_PACKED_BLOCK_SIZE of the contents that starts a span */
    volatile bool is_damaged;
    ZSTD_DCtx *zstd;
    uint8_t frame[ZSTD_COMPRESSBOUND(FILTERED_SIZE_MAX)], filtered[FILTERED_SIZE_MAX];
};

/* Process-wide, like the signal handler that reads them. */
static struct checked_map *maps;
static struct sigaction previous_action;

static uint64_t block_table_size(struct cache_packing packing)
{
    return packing.packed_size / CACHE_PACKED_BLOCK_SIZE * sizeof(struct cache_block);
}

uint64_t checked_map_file_size(uint64_t size, struct cache_packing packing)
{
    if (size > INT64_MAX / 4 || packing.plain_offset > INT64_MAX / 4 ||
        packing.packed_size >= size || block_table_size(packing) > packing.plain_offset ||
        (packing.packed_size | packing.plain_offset) % CACHE_PLAIN_BLOCK_SIZE)
        return UINT64_MAX;
    uint64_t plain_size = size - packing.packed_size;
    return packing.plain_offset + plain_size +
           howmany(plain_size, CACHE_PLAIN_BLOCK_SIZE) * sizeof(uint32_t);
}

static bool read_at(const struct checked_map *map, uint64_t offset, void *into, size_t size)
{
    return pread(map->fd, into, size, (off_t)offset) == (ssize_t)size;
}

static bool inflate_block(struct checked_map *map, uint64_t offset)
{
    struct cache_block block;
    uint64_t table = map->packing.plain_offset - block_table_size(map->packing);
    if (!read_at(map, table + offset / CACHE_PACKED_BLOCK_SIZE * sizeof block, &block,
                 sizeof block) ||
        block.size > sizeof map->frame || !read_at(map, block.offset, map->frame, block.size))
        return false;
    size_t size =
        ZSTD_decompressDCtx(map->zstd, map->filtered, sizeof map->filtered, map->frame, block.size);
    uint8_t *into = map->contents + offset;
    return !ZSTD_isError(size) &&
           delta_filter_undo(reader_over(map->filtered, size), into, CACHE_PACKED_BLOCK_SIZE) &&
           deflate_crc32(into, CACHE_PACKED_BLOCK_SIZE) == block.checksum;
}

static bool inflate_span(struct checked_map *map, uint64_t offset, size_t size)
{
#ifdef MADV_POPULATE_WRITE
    madvise(map->contents + offset, size, MADV_POPULATE_WRITE); /* only saves page faults */
#endif
    for (size_t done = 0; done < size; done += CACHE_PACKED_BLOCK_SIZE) {
        if (!inflate_block(map, offset + done))
            return false;
    }
    return true;
}

static bool check_plain_block(const struct checked_map *map, uint64_t offset, size_t size)
{
    uint32_t checksum;
    uint64_t table = map->packing.plain_offset + map->size - map->packing.packed_size;
    uint64_t index = (offset - map->packing.packed_size) / CACHE_PLAIN_BLOCK_SIZE;
    return read_at(map, table + index * sizeof checksum, &checksum, sizeof checksum) &&
           deflate_crc32(map->contents + offset, size) == checksum;
}

/* A span is what is opened at once: whole blocks, and whole pages. */
static size_t span_size_at(const struct checked_map *map, uint64_t offset)
{
    return offset < map->packing.packed_size ? MAX(CACHE_PACKED_BLOCK_SIZE, getpagesize())
                                             : CACHE_PLAIN_BLOCK_SIZE;
}

static void open_span(struct checked_map *map, uint64_t offset)
{
    bool is_packed = offset < map->packing.packed_size, was_damaged = map->is_damaged;
    bool *is_open = &map->is_open[offset / CACHE_PACKED_BLOCK_SIZE];
    size_t size = MIN(span_size_at(map, offset), map->size - offset);
    /* Writable pages count against RLIMIT_DATA, so worker_memory.h holds them to its budget. */
    if (mprotect(map->contents + offset, size, is_packed ? PROT_READ | PROT_WRITE : PROT_READ) != 0)
        guard_abandon(GUARD_OUT_OF_MEMORY);

    /* Set first, since reading a file that has been cut meanwhile raises SIGBUS. */
    map->is_damaged = true;
    /* A fault in an open span is a write to the plain part, where a bad table has led. */
    if (*is_open ||
        !(is_packed ? inflate_span(map, offset, size) : check_plain_block(map, offset, size))) {
        mprotect(map->contents + offset, size, PROT_NONE);
        guard_abandon(GUARD_CRASHED);
    }
    map->is_damaged = was_damaged;
    *is_open = true;
}

static void on_fault(int number, siginfo_t *fault, void *context)
{
    (void)context;
    int error = errno;
    for (struct checked_map *map = maps; map; map = map->next) {
        uint64_t offset = (uintptr_t)fault->si_addr - (uintptr_t)map->contents;
        if (offset < map->size) {
            open_span(map, offset - offset % span_size_at(map, offset));
            errno = error;
            return;
        }
    }
    /* Not ours. A guard's handler is called, so that the maps still work for the next step. */
    if (!(previous_action.sa_flags & SA_SIGINFO) && previous_action.sa_handler != SIG_DFL &&
        previous_action.sa_handler != SIG_IGN)
        previous_action.sa_handler(number);
    else /* on return it faults again, and goes where it would have gone */
        sigaction(number, &previous_action, NULL);
}

static void catch_faults(void)
{
    /* A guard does not restore the signal mask. */
    struct sigaction action = {.sa_sigaction = on_fault,
                               .sa_flags = SA_SIGINFO | SA_ONSTACK | SA_NODEFER};
    sigaction(SIGSEGV, &action, &previous_action);
    /* The mask is inherited from the crashed program, and a blocked fault kills. */
    sigaddset(&action.sa_mask, SIGSEGV);
    pthread_sigmask(SIG_UNBLOCK, &action.sa_mask, NULL);
}

static bool map_contents(struct checked_map *map, int fd)
{
    uint64_t packed_size = map->packing.packed_size;
    map->fd = fcntl(fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    uint8_t *contents =
        mmap(NULL, map->size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (contents == MAP_FAILED)
        return false;
    map->contents = contents;
    return map->fd >= 0 &&
           mmap(contents + packed_size, map->size - packed_size, PROT_NONE, MAP_PRIVATE | MAP_FIXED,
                fd, (off_t)map->packing.plain_offset) != MAP_FAILED;
}

static void destroy(struct checked_map *map)
{
    int error = errno;
    if (map->contents)
        munmap(map->contents, map->size);
    if (map->fd >= 0)
        close(map->fd);
    ZSTD_freeDCtx(map->zstd);
    free(map->is_open);
    free(map);
    errno = error;
}

struct checked_map *checked_map_open(int fd, uint64_t size, struct cache_packing packing)
{
    struct checked_map *map = alloc_zeroed(1, sizeof *map);
    map->size = size;
    map->packing = packing;
    /* With a context, a frame that is inflated in one call allocates nothing. */
    map->zstd = alloc_check(ZSTD_createDCtx());
    map->is_open = alloc_zeroed(howmany(size, CACHE_PACKED_BLOCK_SIZE), sizeof(bool));
    if (!map_contents(map, fd)) {
        destroy(map);
        return NULL;
    }
    if (!maps)
        catch_faults();
    map->next = maps;
    return maps = map;
}

void checked_map_close(struct checked_map *map)
{
    if (!map)
        return;
    struct checked_map **link = &maps;
    while (*link != map)
        link = &(*link)->next;
    *link = map->next;
    if (!maps)
        sigaction(SIGSEGV, &previous_action, NULL);
    destroy(map);
}

bool checked_map_is_damaged(const struct checked_map *map)
{
    return map && map->is_damaged;
}

struct reader checked_map_contents(const struct checked_map *map)
{
    return reader_over(map->contents, map->size);
}

void checked_map_open_all(struct checked_map *map)
{
    for (uint64_t offset = 0; offset < map->size; offset += span_size_at(map, offset)) {
        if (!map->is_open[offset / CACHE_PACKED_BLOCK_SIZE])
            open_span(map, offset);
    }
}
