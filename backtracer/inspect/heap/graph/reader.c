#include "backtracer/inspect/heap/graph/reader.h"

#include <string.h>

#include "backtracer/base/alloc.h"
#include "backtracer/base/page_cache.h"
#include "backtracer/target/procfs.h"

enum {
    PAGEMAP_BATCH = 512
};

#define PAGEMAP_PRESENT_OR_SWAPPED (UINT64_C(3) << 62)

struct heap_reader {
    struct target *target;
    int pagemap; /* -1 where the process may not open it */
    uint64_t page_size;
    uint64_t first_page; /* of `pages` */
    size_t page_count;
    uint64_t pages[PAGEMAP_BATCH];
    uint64_t total;
    uint64_t start; /* of `window` */
    uint64_t end;
    uint64_t window[HEAP_READER_WINDOW / sizeof(uint64_t)];
};

struct heap_reader *heap_reader_create(struct target *target)
{
    struct heap_reader *reader = alloc_zeroed(1, sizeof *reader);
    reader->target = target;
    reader->pagemap = procfs_open_page_states(target);
    reader->page_size = (uint64_t)sysconf(_SC_PAGESIZE);
    return reader;
}

void heap_reader_destroy(struct heap_reader *reader)
{
    if (reader)
        close_fd_at(&reader->pagemap);
    free(reader);
}

uint64_t heap_reader_total(const struct heap_reader *reader)
{
    return reader->total;
}

static void load(struct heap_reader *reader, uint64_t address, uint64_t limit)
{
    reader->start = address - address % CACHE_PAGE_SIZE;
    size_t size =
        MIN(roundup(MAX(limit, address + 1) - reader->start, CACHE_PAGE_SIZE), HEAP_READER_WINDOW);
    reader->end = reader->start + size;
    reader->total += size / sizeof(uint64_t);
    if (target_read(reader->target, reader->start, reader->window, size))
        return;
    for (size_t at = 0; at < size; at += CACHE_PAGE_SIZE) {
        char *page = (char *)reader->window + at;
        if (!target_read(reader->target, reader->start + at, page, CACHE_PAGE_SIZE))
            memset(page, 0, CACHE_PAGE_SIZE);
    }
}

struct words heap_reader_words(struct heap_reader *reader, uint64_t address, uint64_t limit)
{
    if (address < reader->start || address >= reader->end)
        load(reader, address, limit);
    return (struct words){reader->window + (address - reader->start) / sizeof(uint64_t),
                          (reader->end - address) / sizeof(uint64_t)};
}

static bool is_touched(struct heap_reader *reader, uint64_t page)
{
    if (page - reader->first_page >= reader->page_count) {
        ssize_t size = pread(reader->pagemap, reader->pages, sizeof reader->pages,
                             (off_t)(page * sizeof *reader->pages));
        reader->first_page = page;
        reader->page_count = (size_t)MAX(size, 0) / sizeof *reader->pages;
    }
    return !reader->page_count ||
           (reader->pages[page - reader->first_page] & PAGEMAP_PRESENT_OR_SWAPPED);
}

uint64_t heap_reader_touched(struct heap_reader *reader, uint64_t *address, uint64_t limit)
{
    /* So that the caller gets to look at its clock, even in a reservation of terabytes. */
    limit =
        MIN(limit, roundup(*address, reader->page_size) + 256 * reader->page_size * PAGEMAP_BATCH);
    if (reader->target->ops->find_data)
        return reader->target->ops->find_data(reader->target, address, limit);
    if (reader->pagemap < 0)
        return limit;
    uint64_t page = *address / reader->page_size;
    while (page * reader->page_size < limit && !is_touched(reader, page))
        page++;
    *address = MIN(MAX(*address, page * reader->page_size), limit);
    while (page * reader->page_size < limit && is_touched(reader, page))
        page++;
    return MIN(page * reader->page_size, limit);
}
