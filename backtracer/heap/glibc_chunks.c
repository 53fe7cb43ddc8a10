/* Walks from chunk to chunk. A chunk's header is the previous one's size, if that is free, and its
 * own. */
#include "backtracer/heap/glibc.h"

#include <string.h>

#include "backtracer/heap/reader.h"
#include "backtracer/util/alloc.h"

enum {
    WORD = sizeof(uint64_t),
    PREVIOUS_IN_USE = 1,
    IS_MAPPED = 2,
    FLAGS = 7,
    FENCEPOST_SIZE = 16,
    CHUNKS_PER_CHECK = 4096,
    ALIGNMENT_MAX = 1 << 30,
};

static uint64_t word_at(struct heap *heap, uint64_t address, uint64_t limit)
{
    return *heap_reader_words(heap->reader, address, limit).at;
}

static void add_object(struct heap *heap, uint64_t address, uint64_t size)
{
    heap->objects = alloc_grow(heap->objects, &heap->object_capacity, heap->object_count + 1,
                               sizeof *heap->objects);
    heap->objects[heap->object_count++] =
        (struct heap_object){address, (uint32_t)MIN(size / WORD, UINT32_MAX)};
}

/* The size of the chunk that is a mapping of its own at `page`, or 0. */
static uint64_t mapped_chunk_size(struct heap *heap, uint64_t page, uint64_t read_limit,
                                  uint64_t end)
{
    uint64_t size = word_at(heap, page + WORD, read_limit) - IS_MAPPED;
    return size % CACHE_PAGE_SIZE == 0 && size <= end - page && !word_at(heap, page, read_limit)
               ? size
               : 0;
}

/* Neighbouring anonymous mappings merge, so a chunk may start on any page of one. */
static void find_mapped_chunks_in(struct heap *heap, const struct mapping *mapping,
                                  size_t arena_segments)
{
    /* The segments that are added here are not sorted in yet. */
    struct heap known = {.segment_count = arena_segments};
    for (uint64_t page = mapping->start;
         page < mapping->end && heap_may_go_on(heap, "finding objects", 0, 0);) {
        uint64_t touched_end = heap_reader_touched(heap->reader, &page, mapping->end);
        while (page < touched_end) {
            known.segments = heap->segments;
            const struct heap_segment *arena = heap_segment_at(&known, page + CACHE_PAGE_SIZE - 1);
            uint64_t size = arena ? 0 : mapped_chunk_size(heap, page, touched_end, mapping->end);
            if (size)
                heap_add_segment(heap,
                                 (struct heap_segment){page, page + size, .is_mapped_chunk = true});
            page = arena ? roundup(arena->end, CACHE_PAGE_SIZE) : page + MAX(size, CACHE_PAGE_SIZE);
        }
    }
}

static void find_mapped_chunks(struct heap *heap)
{
    const struct memory_map *map = &heap->capture->process.map;
    size_t arena_segments = heap->segment_count;
    for (const struct mapping *at = map->mappings; at < map->mappings + map->count; at++) {
        bool is_anonymous = !*at->path || strncmp(at->path, "[anon:", strlen("[anon:")) == 0;
        if (is_anonymous && at->writable && !at->shared)
            find_mapped_chunks_in(heap, at, arena_segments);
    }
    heap_sort_segments(heap);
}

/* memalign leaves the first header, and writes another that says how far in it is. */
static void add_mapped_chunk(struct heap *heap, const struct heap_segment *segment)
{
    uint64_t chunk = segment->start;
    uint64_t size = segment->end - chunk;
    for (uint64_t alignment = CHUNK_SIZE_MIN; alignment < MIN(size, ALIGNMENT_MAX);
         alignment *= 2) {
        uint64_t lead = roundup(segment->start + CHUNK_HEADER_SIZE + CHUNK_SIZE_MIN, alignment) -
                        CHUNK_HEADER_SIZE - segment->start;
        uint64_t header[2];
        if (lead < size &&
            page_cache_read(heap->capture->process.memory, segment->start + lead, header,
                            sizeof header) &&
            header[0] == lead && header[1] == ((size - lead) | IS_MAPPED))
            chunk = segment->start + lead;
    }
    add_object(heap, chunk + CHUNK_HEADER_SIZE, segment->end - chunk - CHUNK_HEADER_SIZE);
}

static void note_bad_chunk(struct heap *heap, const struct heap_segment *segment, uint64_t chunk,
                           struct heap_object before)
{
    heap->is_partial = heap->capture->report->incomplete = true;
    heap->looks_damaged = true;
    heap->bad_chunk = chunk;
    heap->before_bad_chunk = before;
    AUTO_BUFFER struct buffer text = {0};
    buffer_format(&text, "the heap is corrupt: the chunk at 0x%jx has an impossible header",
                  (uintmax_t)chunk);
    if (before.address)
        buffer_format(&text, "; the block before it, at 0x%jx, has %ju bytes",
                      (uintmax_t)before.address, (uintmax_t)before.words * WORD);
    report_note(heap->capture->report, "heap-corrupt", "%s%s", text.bytes,
                segment->was_locked ? " (but a thread was inside malloc there)" : "");
}

static bool is_sound(const struct heap_segment *segment, uint64_t chunk, uint64_t header)
{
    uint64_t size = header & ~(uint64_t)FLAGS;
    if (chunk == segment->top)
        return chunk + size <= segment->end && size >= CHUNK_SIZE_MIN && (header & PREVIOUS_IN_USE);
    uint64_t last = segment->top ? segment->top : segment->end - CHUNK_HEADER_SIZE;
    return size >= FENCEPOST_SIZE && size % CHUNK_HEADER_SIZE == 0 && size <= last - chunk &&
           !(header & IS_MAPPED);
}

/* malloc leaves such stubs where someone else has called sbrk, and goes on after that memory. */
static bool end_at_fencepost(struct heap *heap, const struct heap_segment *segment)
{
    if (segment->top) {
        heap->is_partial = heap->capture->report->incomplete = true;
        report_note(heap->capture->report, "heap-partial",
                    "the main arena was read only up to where the program called sbrk");
    }
    return true;
}

/* False if the whole walk is to end. */
static bool walk_segment(struct heap *heap, const struct heap_segment *segment)
{
    struct heap_object before = {0};
    uint64_t header = word_at(heap, segment->start + WORD, segment->end);
    for (uint64_t chunk = segment->start, count = 1;; count++) {
        uint64_t size = header & ~(uint64_t)FLAGS;
        /* A full region ends with an empty header, after a stub too small to have been freed. */
        if (!segment->top && chunk + size + CHUNK_HEADER_SIZE >= segment->end &&
            size <= CHUNK_SIZE_MIN)
            return true;
        if (!is_sound(segment, chunk, header)) {
            note_bad_chunk(heap, segment, chunk, before);
            return false;
        }
        if (chunk == segment->top) {
            heap_count_free(heap, chunk + CHUNK_HEADER_SIZE, size - CHUNK_HEADER_SIZE);
            return true;
        }
        if (size == FENCEPOST_SIZE)
            return end_at_fencepost(heap, segment);

        /* A live object also has the first word of the next header. */
        uint64_t size_if_free = word_at(heap, chunk + size, segment->end);
        uint64_t next_header = word_at(heap, chunk + size + WORD, segment->end);
        before = (struct heap_object){chunk + CHUNK_HEADER_SIZE,
                                      (uint32_t)MIN(size / WORD - 1, UINT32_MAX)};
        if (!(next_header & PREVIOUS_IN_USE) && size_if_free == size) {
            heap_count_free(heap, before.address, size - CHUNK_HEADER_SIZE);
        } else {
            add_object(heap, before.address, size - WORD);
            next_header = next_header & PREVIOUS_IN_USE ? next_header : 0;
        }
        chunk += size;
        header = next_header;
        if (count % CHUNKS_PER_CHECK == 0 &&
            !heap_may_go_on(heap, "finding objects", heap->object_count, 0))
            return false;
    }
}

void glibc_walk(struct heap *heap, const struct glibc *glibc)
{
    find_mapped_chunks(heap);
    bool goes_on = true;
    for (struct heap_segment *at = heap->segments; at < heap->segments + heap->segment_count;
         at++) {
        at->first_object = (uint32_t)heap->object_count;
        if (goes_on && at->is_mapped_chunk)
            add_mapped_chunk(heap, at);
        else if (goes_on)
            goes_on = walk_segment(heap, at);
        at->end_object = (uint32_t)heap->object_count;
    }
    heap_index_objects(heap);
    glibc_remove_cached(heap, glibc);
    heap_index_objects(heap);
}
