/* A chunk in a fastbin or a thread's cache is free, yet its neighbour calls it live. */
#include "backtracer/heap/glibc.h"

#include "backtracer/target/tls.h"

enum {
    WORD = sizeof(uint64_t),
    TCACHE_BINS = 64,
    SIZE_STEP = 16,
    UNWALKED_MAX = 4096,
    TLS_SIZE_MAX = 4096
};

struct tcache {
    uint16_t counts[TCACHE_BINS];
    uint64_t entries[TCACHE_BINS];
};

struct sweep {
    struct heap *heap;
    struct page_cache *memory;
    size_t unwalked_count;
};

static uint64_t size_of_bin(size_t bin)
{
    return CHUNK_SIZE_MIN + bin * SIZE_STEP;
}

/* The object that starts just there and has the size of that bin, or NULL. */
static struct heap_object *object_in_bin(struct heap *heap, uint64_t address, size_t bin)
{
    uint32_t found = heap_find(heap, address);
    struct heap_object *object = found == NO_NODE ? NULL : &heap->objects[found];
    return object && object->address == address && object->words == size_of_bin(bin) / WORD - 1
               ? object
               : NULL;
}

/* A list may lead through chunks that the walk did not get to, and back to those that it did. */
static bool is_unwalked_chunk(struct sweep *sweep, uint64_t address, size_t bin)
{
    uint64_t header;
    return sweep->heap->is_partial && sweep->unwalked_count < UNWALKED_MAX &&
           page_cache_read_word(sweep->memory, address - WORD, &header) &&
           chunk_size(header) == size_of_bin(bin) && ++sweep->unwalked_count;
}

static void note_broken_list(struct heap *heap, uint64_t block)
{
    if (heap->is_partial)
        return;
    heap->looks_damaged = heap->is_partial = heap->capture->report->incomplete = true;
    if (block)
        report_note(heap->capture->report, "heap-corrupt",
                    "a list of free blocks is broken after the block at 0x%jx, which was probably "
                    "written to or freed again",
                    (uintmax_t)block);
    else
        report_note(heap->capture->report, "heap-corrupt",
                    "a list of free blocks is broken at its start");
}

/* `lead` is from what a link points at to the object. A chunk that is taken out ends any cycle. */
static void remove_list(struct sweep *sweep, uint64_t link, uint64_t lead, size_t bin)
{
    for (uint64_t address, previous = 0; link; previous = address) {
        address = link + lead;
        struct heap_object *object = object_in_bin(sweep->heap, address, bin);
        if (object) {
            heap_count_free(sweep->heap, address, object->words * WORD);
            object->words = 0;
        } else if (!is_unwalked_chunk(sweep, address, bin)) {
            note_broken_list(sweep->heap, previous);
            return;
        }
        uint64_t word;
        if (object && object->link)
            link = address + (uint64_t)((int64_t)object->link - 1) * CHUNK_HEADER_SIZE;
        else
            link = page_cache_read_word(sweep->memory, address, &word) ? unmask_link(address, word)
                                                                       : 0;
    }
}

/* libc's thread-local variables have no symbols, but only one points at a block of this size. */
static void remove_thread_cache(struct sweep *sweep, uint64_t variables, uint64_t size)
{
    size_t own_bin = (sizeof(struct tcache) + CHUNK_HEADER_SIZE - CHUNK_SIZE_MIN) / SIZE_STEP;
    uint64_t word;
    for (uint64_t at = 0; at < size && page_cache_read_word(sweep->memory, variables + at, &word);
         at += WORD) {
        struct heap_object *object = object_in_bin(sweep->heap, word, own_bin);
        struct tcache cache;
        if ((!object && !is_unwalked_chunk(sweep, word, own_bin)) ||
            !page_cache_read(sweep->memory, word, &cache, sizeof cache))
            continue;
        if (object)
            object->words = 0;
        for (size_t bin = 0; bin < TCACHE_BINS; bin++)
            remove_list(sweep, cache.counts[bin] ? cache.entries[bin] : 0, 0, bin);
        return;
    }
}

static void remove_thread_caches(struct sweep *sweep, const struct image *libc)
{
    struct capture *capture = sweep->heap->capture;
    const Elf64_Phdr *variables = image_segment(libc, PT_TLS);
    uint64_t from_pointer;
    if (!variables || !tls_libc_offset(libc, sweep->memory, &from_pointer))
        return;
    uint64_t size = MIN(variables->p_memsz, TLS_SIZE_MAX);
    const struct wire_thread *record;
    for (size_t i = 0; (record = capture_record_at(capture, i)); i++)
        remove_thread_cache(sweep, record->thread_pointer + from_pointer, size);
    /* A thread that ends gives its cache back, but one that a fork left behind could not. */
    for (size_t i = 0; i < sweep->heap->ended_thread_count; i++)
        remove_thread_cache(sweep, sweep->heap->ended_threads[i] + from_pointer, size);
}

void glibc_remove_cached(struct heap *heap, const struct glibc *glibc)
{
    struct sweep sweep = {heap, heap->capture->process.memory};
    remove_thread_caches(&sweep, glibc->image);
    for (size_t i = 0; i < heap->arena_count; i++) {
        struct malloc_state state = {0};
        page_cache_read(sweep.memory, glibc->arenas[i], &state, sizeof state);
        for (size_t bin = 0; bin < FASTBIN_COUNT; bin++)
            remove_list(&sweep, state.fastbins[bin], CHUNK_HEADER_SIZE, bin);
    }
}
