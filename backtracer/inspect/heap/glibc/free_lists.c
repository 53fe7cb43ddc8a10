/* A chunk in a fastbin or a thread's cache is free, yet its neighbour calls it live. */
#include "backtracer/inspect/heap/glibc/internals.h"

#include "backtracer/target/memory/tls.h"

enum {
    WORD = sizeof(uint64_t),
    SMALL_BINS = 64,
    SIZE_STEP = 16,
    LARGE_BIN_BASE = 1024,
    /* malloc splits off no less than a chunk, and 2.43 may round the size of a cache up twice. */
    CACHE_SLACK = 2 * SIZE_STEP,
    UNWALKED_MAX = 4096,
    TLS_SIZE_MAX = 4096
};

/* Of chunks, with both ends included. */
struct sizes {
    uint64_t least, most;
};

struct list_walk {
    struct heap *heap;
    const struct glibc_layout *layout;
    struct page_cache *memory;
    size_t unwalked_count;
};

/* A small bin has one size. Each large one, which a tunable turns on, has twice the last's. */
static struct sizes sizes_of_bin(size_t bin)
{
    if (bin < SMALL_BINS)
        return (struct sizes){CHUNK_SIZE_MIN + bin * SIZE_STEP, CHUNK_SIZE_MIN + bin * SIZE_STEP};
    uint64_t least = (uint64_t)LARGE_BIN_BASE << (bin - SMALL_BINS);
    return (struct sizes){least, 2 * least};
}

static bool is_among(uint64_t size, struct sizes sizes)
{
    return size >= sizes.least && size <= sizes.most;
}

/* The object that starts just there and has such a size, or NULL. */
static struct heap_object *object_of_size(struct heap *heap, uint64_t address, struct sizes sizes)
{
    uint32_t found = heap_find(heap, address);
    struct heap_object *object = found == NO_NODE ? NULL : &heap->objects[found];
    return object && object->address == address && is_among(heap_size_of(heap, found) + WORD, sizes)
               ? object
               : NULL;
}

/* A list may lead through chunks that the walk did not get to, and back to those that it did. */
static bool is_unwalked_chunk(struct list_walk *walk, uint64_t address, struct sizes sizes)
{
    uint64_t header;
    return walk->heap->is_partial && walk->unwalked_count < UNWALKED_MAX &&
           page_cache_read_word(walk->memory, address - WORD, &header) &&
           is_among(chunk_size(header), sizes) && ++walk->unwalked_count;
}

static void note_broken_list(struct heap *heap, uint64_t block)
{
    if (heap->is_partial)
        return;
    heap->looks_damaged = heap->is_partial = heap->inspection->report->notes.incomplete = true;
    if (block)
        notes_add(&heap->inspection->report->notes, NOTE_HEAP_CORRUPT,
                  "a list of free blocks is broken after the block at 0x%jx, which was probably "
                  "written to or freed again",
                  (uintmax_t)block);
    else
        notes_add(&heap->inspection->report->notes, NOTE_HEAP_CORRUPT,
                  "a list of free blocks is broken at its start");
}

/* `lead` is from what a link points at to the object. A chunk that is taken out ends any cycle. */
static void remove_list(struct list_walk *walk, uint64_t link, uint64_t lead, size_t bin)
{
    for (uint64_t address, previous = 0; link; previous = address) {
        address = link + lead;
        struct heap_object *object = object_of_size(walk->heap, address, sizes_of_bin(bin));
        if (object) {
            heap_count_free(walk->heap, address, object->words * WORD);
            object->words = 0;
        } else if (!is_unwalked_chunk(walk, address, sizes_of_bin(bin))) {
            note_broken_list(walk->heap, previous);
            return;
        }
        uint64_t word;
        if (object && object->link)
            link = address + (uint64_t)((int64_t)object->link - 1) * CHUNK_HEADER_SIZE;
        else
            link =
                page_cache_read_word(walk->memory, address, &word) ? unmask_link(address, word) : 0;
    }
}

/* A cache is a 16-bit count for each bin, and then a list for each. */
static void remove_lists_of_cache(struct list_walk *walk, uint64_t cache)
{
    uint64_t lists = cache + walk->layout->cache_bins * sizeof(uint16_t);
    for (size_t bin = 0; bin < walk->layout->cache_bins; bin++) {
        uint16_t count;
        uint64_t first;
        if (page_cache_read(walk->memory, cache + bin * sizeof count, &count, sizeof count) &&
            (count || !walk->layout->cache_counts_chunks) &&
            page_cache_read_word(walk->memory, lists + bin * WORD, &first))
            remove_list(walk, first, 0, bin);
    }
}

/* libc's thread-local variables have no symbols, but only one points at a block of this size. */
static void remove_thread_cache(struct list_walk *walk, uint64_t variables, uint64_t size)
{
    uint64_t least =
        roundup(walk->layout->cache_bins * (sizeof(uint16_t) + WORD) + WORD, SIZE_STEP);
    struct sizes sizes = {least, least + CACHE_SLACK};
    uint64_t word;
    for (uint64_t at = 0; at < size && page_cache_read_word(walk->memory, variables + at, &word);
         at += WORD) {
        struct heap_object *object = object_of_size(walk->heap, word, sizes);
        if (!object && !is_unwalked_chunk(walk, word, sizes))
            continue;
        if (object)
            object->words = 0;
        remove_lists_of_cache(walk, word);
        return;
    }
}

static void remove_thread_caches(struct list_walk *walk, const struct image *libc)
{
    const Elf64_Phdr *variables = image_segment(libc, PT_TLS);
    uint64_t from_pointer;
    if (!variables || !tls_libc_offset(libc, walk->memory, &from_pointer))
        return;
    uint64_t size = MIN(variables->p_memsz, TLS_SIZE_MAX);
    const struct threads *threads = &walk->heap->inspection->snapshot->threads;
    for (size_t i = 0; i < threads->count; i++)
        remove_thread_cache(walk, threads->all[i].thread_pointer + from_pointer, size);
    /* A thread that ends gives its cache back, but one that a fork left behind could not. */
    for (size_t i = 0; i < walk->heap->ended_thread_count; i++)
        remove_thread_cache(walk, walk->heap->ended_threads[i].thread_pointer + from_pointer, size);
}

void glibc_remove_cached(struct heap *heap, const struct glibc *glibc)
{
    struct list_walk walk = {heap, glibc->layout, heap->inspection->process->memory};
    remove_thread_caches(&walk, glibc->image);
    for (size_t i = 0; i < heap->arena_count; i++) {
        struct malloc_state state = {0};
        glibc_read_arena(heap, glibc, glibc->arenas[i], &state);
        for (size_t bin = 0; bin < FASTBIN_COUNT; bin++)
            remove_list(&walk, state.fastbins[bin], CHUNK_HEADER_SIZE, bin);
    }
}
