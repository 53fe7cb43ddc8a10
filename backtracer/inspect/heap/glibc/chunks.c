/* Walks from chunk to chunk. A header has two sizes: a free predecessor's, and the chunk's own. */
#include "backtracer/inspect/heap/glibc/internals.h"

#include "backtracer/inspect/heap/graph/reader.h"

enum {
    WORD = sizeof(uint64_t),
    FENCEPOST_SIZE = 16,
    FASTBIN_SIZE_MAX = CHUNK_SIZE_MIN + (FASTBIN_COUNT - 1) * CHUNK_HEADER_SIZE,
    BYTES_PER_CHECK = 128 << 10,
    /* To fetch such a chunk costs more than to ask for the header after it by itself. */
    LARGE_CHUNK = 32 << 10,
};

static uint64_t word_at(struct heap *heap, uint64_t address, uint64_t limit)
{
    return *heap_reader_words(heap->reader, address, limit).at;
}

static void note_bad_chunk(struct heap *heap, const struct heap_segment *segment, uint64_t chunk,
                           struct heap_node before)
{
    struct report *report = heap->inspection->report;
    heap->looks_damaged = heap->is_partial = report->notes.incomplete = true;
    heap->corruption = arena_alloc(&report->arena, sizeof *heap->corruption);
    heap->corruption->chunk = chunk;
    const char *neighbour = "";
    if (before.address) {
        heap->corruption->before = arena_alloc(&report->arena, sizeof before);
        *heap->corruption->before = before;
        neighbour = arena_format(&heap->arena, "; the block before it, at 0x%jx, has %jd bytes",
                                 (uintmax_t)before.address, (intmax_t)before.size);
    }
    notes_add(&report->notes, NOTE_HEAP_CORRUPT,
              "the heap is corrupt: the chunk at 0x%jx has an impossible header%s%s",
              (uintmax_t)chunk, neighbour,
              segment->was_locked ? " (but a thread was inside malloc there)" : "");
}

static bool is_sound(const struct heap_segment *segment, uint64_t chunk, uint64_t header)
{
    uint64_t size = chunk_size(header);
    if (chunk == segment->top)
        return size == segment->end - chunk && size >= CHUNK_SIZE_MIN && (header & PREVIOUS_IN_USE);
    uint64_t last = segment->top ? segment->top : segment->end - CHUNK_HEADER_SIZE;
    return size >= CHUNK_SIZE_MIN && size % CHUNK_HEADER_SIZE == 0 && chunk < last &&
           size <= last - chunk && !(header & IS_MAPPED);
}

/* A full region ends with an empty header, after a stub too small to have been freed. */
static bool ends_region(const struct heap_segment *segment, uint64_t chunk, uint64_t size)
{
    return !segment->top && size <= CHUNK_SIZE_MIN &&
           chunk + size + CHUNK_HEADER_SIZE == segment->end;
}

/* malloc leaves two stubs where someone else has called sbrk, and goes on after that memory. */
static bool is_fence(struct heap *heap, const struct heap_segment *segment, uint64_t chunk,
                     uint64_t size)
{
    return segment->top && size == FENCEPOST_SIZE &&
           word_at(heap, chunk + size + WORD, segment->end) == (FENCEPOST_SIZE | PREVIOUS_IN_USE);
}

/* A fastbin can link millions of chunks in any order, too many to fetch again one by one. */
static int32_t link_if_cached(struct heap *heap, const struct heap_segment *segment, uint64_t chunk)
{
    uint64_t address = chunk + CHUNK_HEADER_SIZE;
    int64_t distance =
        (int64_t)(unmask_link(address, word_at(heap, address, segment->end)) - chunk);
    int64_t steps = distance / CHUNK_HEADER_SIZE;
    return distance % CHUNK_HEADER_SIZE == 0 && steps == (int32_t)steps ? (int32_t)steps : 0;
}

/* Takes in a sound chunk. Returns the next one's header, or 0 if the two disagree. */
static uint64_t add_chunk(struct heap *heap, const struct heap_segment *segment, uint64_t chunk,
                          uint64_t size)
{
    int32_t link = size <= FASTBIN_SIZE_MAX ? link_if_cached(heap, segment, chunk) : 0;
    uint64_t limit = size < LARGE_CHUNK ? segment->end : chunk + size + CHUNK_HEADER_SIZE;
    uint64_t size_if_free = word_at(heap, chunk + size, limit);
    uint64_t next_header = word_at(heap, chunk + size + WORD, limit);
    if (!(next_header & PREVIOUS_IN_USE) && size_if_free == size) {
        heap_count_free(heap, chunk + CHUNK_HEADER_SIZE, size - CHUNK_HEADER_SIZE);
        return next_header;
    }
    /* A live object also has the first word of the next header. */
    heap_add_object(heap, chunk + CHUNK_HEADER_SIZE, size - WORD)->link = link;
    return next_header & PREVIOUS_IN_USE ? next_header : 0;
}

/* False if the whole walk is to end. */
static bool walk_segment(struct heap *heap, const struct heap_segment *segment)
{
    struct heap_node before = {0};
    uint64_t header = word_at(heap, segment->start + WORD, segment->end);
    for (uint64_t chunk = segment->start, checked = chunk;;) {
        uint64_t size = chunk_size(header);
        if (ends_region(segment, chunk, size))
            return true;
        if (is_fence(heap, segment, chunk, size)) {
            heap_note_partial(heap,
                              "the main arena was read only up to where the program called sbrk");
            return true;
        }
        if (!is_sound(segment, chunk, header)) {
            note_bad_chunk(heap, segment, chunk, before);
            return false;
        }
        if (chunk == segment->top) {
            heap_count_free(heap, chunk + CHUNK_HEADER_SIZE, size - CHUNK_HEADER_SIZE);
            return true;
        }
        header = add_chunk(heap, segment, chunk, size);
        before.address = chunk + CHUNK_HEADER_SIZE;
        before.size = (int64_t)(size - WORD);
        chunk += size;
        if (chunk - checked < BYTES_PER_CHECK)
            continue;
        checked = chunk;
        if (!heap_may_go_on(heap, "finding objects", heap->object_count, 0))
            return false;
    }
}

bool glibc_walk(struct heap *heap, const struct image *image)
{
    struct glibc *glibc = &(struct glibc){image};
    if (!glibc_find_arenas(heap, glibc))
        return false;
    glibc_find_mapped_chunks(heap, glibc);
    /* As in an arena, an object has the first word of what follows its chunk. */
    uint64_t unused_tail = glibc->layout->mapped_tail ? glibc->layout->mapped_tail - WORD : 0;
    bool goes_on = true;
    for (size_t segment = 0; segment < heap->segment_count; segment++) {
        struct heap_segment *at = &heap->segments[segment];
        at->first_object = (uint32_t)heap->object_count;
        if (goes_on && at->mapped_object)
            heap_add_object(heap, at->mapped_object, at->end - unused_tail - at->mapped_object);
        else if (goes_on)
            goes_on = walk_segment(heap, at);
        at->end_object = (uint32_t)heap->object_count;
    }
    heap_index_objects(heap);
    glibc_remove_cached(heap, glibc);
    heap_index_objects(heap);
    return true;
}
