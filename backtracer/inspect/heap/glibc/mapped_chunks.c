/* Large chunks are mappings of their own. malloc keeps no list of them, only a count and a sum. */
#include "backtracer/inspect/heap/glibc/internals.h"

#include <string.h>

#include "backtracer/inspect/heap/graph/reader.h"

enum {
    WORD = sizeof(uint64_t),
    BYTES_PER_CHECK = 16 << 20,
    ALIGNMENT_MAX = 1 << 30
};

/* A part of malloc's parameters. From 2.35 on the count is a field earlier, with padding after. */
struct mapped_totals {
    uint32_t unrelated;
    uint32_t newer_count;
    uint32_t older_count;
    uint32_t settings[3];
    uint64_t bytes;
    uint64_t peak_bytes;
    uint64_t break_start;
};

struct search {
    struct heap *heap;
    const struct glibc *glibc;
    size_t arena_segments; /* those that come before ours, and are sorted */
    uint64_t page;
    size_t count;
    uint64_t bytes;
};

/* The size of the whole mapping, if this is the header of a chunk that lies `lead` into one. */
static uint64_t mapping_size(const struct search *search, const uint64_t header[2], uint64_t lead)
{
    uint64_t size = header[1] - IS_MAPPED + lead + search->glibc->layout->mapped_tail;
    return header[0] == lead && size > lead && size % CACHE_PAGE_SIZE == 0 ? size : 0;
}

/* memalign writes a second header further in, and realloc keeps only that one up to date. */
static void follow_alignment(const struct search *search, struct heap_segment *segment)
{
    uint64_t limit = MIN(segment->end - segment->start, ALIGNMENT_MAX);
    for (uint64_t alignment = CHUNK_SIZE_MIN; alignment < limit; alignment *= 2) {
        uint64_t object = roundup(segment->start + CHUNK_SIZE_MIN, alignment);
        uint64_t chunk = object - CHUNK_HEADER_SIZE;
        uint64_t header[2] = {0};
        page_cache_read(search->heap->inspection->process->memory, chunk, header, sizeof header);
        uint64_t size = mapping_size(search, header, chunk - segment->start);
        if (size) {
            segment->mapped_object = object;
            segment->end = segment->start + size;
            return;
        }
    }
}

/* Returns the next page to look at. */
static uint64_t examine_page(struct search *search, uint64_t read_limit, uint64_t run_end)
{
    struct heap *heap = search->heap;
    uint64_t page = search->page;
    const struct heap_segment *arena =
        heap_segment_among(heap->segments, search->arena_segments, page + CACHE_PAGE_SIZE - 1);
    if (arena)
        return roundup(arena->end, CACHE_PAGE_SIZE);
    uint64_t size = mapping_size(search, heap_reader_words(heap->reader, page, read_limit).at, 0);
    struct heap_segment segment = {page, page + size, .mapped_object = page + CHUNK_HEADER_SIZE};
    follow_alignment(search, &segment);
    if (segment.end <= page || segment.end > run_end)
        return page + CACHE_PAGE_SIZE;
    heap_add_segment(heap, segment);
    search->count++;
    search->bytes += segment.end - page;
    return segment.end;
}

/* Neighbouring anonymous mappings merge, so a chunk may start on any page of one. */
static void search_mapping(struct search *search, const struct mapping *mapping, uint64_t run_end)
{
    search->page = MAX(search->page, mapping->start);
    while (search->page < mapping->end && heap_may_go_on(search->heap, "finding objects", 0, 0)) {
        uint64_t touched_end =
            heap_reader_touched(search->heap->reader, &search->page, mapping->end);
        touched_end = MIN(touched_end, search->page + BYTES_PER_CHECK);
        while (search->page < touched_end)
            search->page = examine_page(search, touched_end, run_end);
    }
}

static bool is_anonymous(const struct mapping *mapping)
{
    return !mapping->shared &&
           (!*mapping->path || strncmp(mapping->path, "[anon:", strlen("[anon:")) == 0);
}

/*
 * Where a chunk's size leaves out a tail, each realloc that remaps one adds that much too much to
 * the sum. So loose a match needs another field, to show that these are the parameters at all.
 */
static bool sum_agrees(const struct search *search, const struct mapped_totals *totals)
{
    uint64_t tail = search->glibc->layout->mapped_tail;
    return totals->bytes == search->bytes ||
           (tail && totals->bytes > search->bytes && totals->bytes % tail == 0 &&
            totals->bytes <= totals->peak_bytes &&
            roundup(totals->break_start, CHUNK_HEADER_SIZE) == search->glibc->break_start);
}

/* The parameters have no symbol, but no other data of libc's will match by chance. */
static bool malloc_agrees(const struct search *search)
{
    const struct glibc *glibc = search->glibc;
    for (uint64_t at = glibc->data_start; at < glibc->data_end; at += WORD) {
        struct mapped_totals totals;
        if (page_cache_read(search->heap->inspection->process->memory, at, &totals,
                            sizeof totals) &&
            sum_agrees(search, &totals) &&
            (totals.newer_count == search->count || totals.older_count == search->count))
            return true;
    }
    return false;
}

static void search_all(struct search *search, bool crosses_gaps)
{
    const struct memory_map *map = &search->heap->inspection->process->map;
    const struct mapping *end = map->mappings + map->count;
    /* madvise or mprotect on a part of a chunk splits it over a run of mappings. */
    for (const struct mapping *at = map->mappings, *last = at; at < end; at++) {
        if (!at->writable || !is_anonymous(at))
            continue;
        last = MAX(last, at);
        while (last + 1 < end && (crosses_gaps || last[1].start == last->end) &&
               is_anonymous(last + 1))
            last++;
        search_mapping(search, at, last->end);
    }
}

void glibc_find_mapped_chunks(struct heap *heap, const struct glibc *glibc)
{
    struct search search = {heap, glibc, heap->segment_count};
    search_all(&search, false);
    /* gcore does not even list memory that is marked not to be dumped, which may be in a chunk. */
    if (heap->inspection->process->target->is_core && !heap->is_partial &&
        !malloc_agrees(&search)) {
        heap->segment_count = search.arena_segments;
        search = (struct search){heap, glibc, heap->segment_count};
        search_all(&search, true);
    }
    if (!heap->is_partial && !malloc_agrees(&search)) {
        heap->looks_damaged = true;
        heap_note_partial(heap, "blocks that are mappings of their own are left out: those that "
                                "were found do not add up to malloc's total");
        heap->segment_count = search.arena_segments;
    }
    heap_sort_segments(heap);
}
