/* Chunks that wait in a fastbin or a thread's cache are free, yet their neighbours call them live.
 */
#include "backtracer/heap/glibc.h"

#include "backtracer/target/image_exports.h"

enum {
    WORD = sizeof(uint64_t),
    TCACHE_BINS = 64,
    SIZE_STEP = 16,
    MASK_SHIFT = 12,
    TLS_SIZE_MAX = 4096
};

struct tcache {
    uint16_t counts[TCACHE_BINS];
    uint64_t entries[TCACHE_BINS];
};

/* The object that starts just there and has the size of that bin, or NULL. */
static struct heap_object *object_in_bin(struct heap *heap, uint64_t address, size_t bin)
{
    uint32_t found = heap_find(heap, address);
    struct heap_object *object = found == NO_NODE ? NULL : &heap->objects[found];
    uint64_t words = (CHUNK_SIZE_MIN + bin * SIZE_STEP) / WORD - 1;
    return object && object->address == address && object->words == words ? object : NULL;
}

/* `lead` is from what a link points at to the object. A chunk that is taken out ends any cycle. */
static void remove_list(struct heap *heap, uint64_t link, uint64_t lead, size_t bin)
{
    for (uint64_t address = 0; link;) {
        struct heap_object *object = object_in_bin(heap, link + lead, bin);
        if (!object) {
            heap->looks_damaged |= !heap->is_partial;
            if (!heap->is_partial)
                report_note(heap->capture->report, "heap-corrupt",
                            "a list of free blocks is broken after the "
                            "block at 0x%jx, which was probably written to or freed again",
                            (uintmax_t)address);
            heap->is_partial = heap->capture->report->incomplete = true;
            return;
        }
        address = object->address;
        heap_count_free(heap, address, object->words * WORD);
        object->words = 0;
        if (!page_cache_read_word(heap->capture->process.memory, address, &link))
            return;
        link ^= address >> MASK_SHIFT;
    }
}

/* libc's thread-local variables have no symbols, but only one points at a block of this size. */
static void remove_thread_cache(struct heap *heap, uint64_t variables, uint64_t size)
{
    struct page_cache *memory = heap->capture->process.memory;
    size_t own_bin = (sizeof(struct tcache) + CHUNK_HEADER_SIZE - CHUNK_SIZE_MIN) / SIZE_STEP;
    uint64_t word;
    for (uint64_t at = 0; at < size && page_cache_read_word(memory, variables + at, &word);
         at += WORD) {
        struct heap_object *object = object_in_bin(heap, word, own_bin);
        struct tcache cache;
        if (!object || !page_cache_read(memory, word, &cache, sizeof cache))
            continue;
        object->words = 0;
        for (size_t bin = 0; bin < TCACHE_BINS; bin++)
            remove_list(heap, cache.counts[bin] ? cache.entries[bin] : 0, 0, bin);
        return;
    }
}

void glibc_remove_cached(struct heap *heap, const struct glibc *glibc)
{
    struct capture *capture = heap->capture;
    struct page_cache *memory = capture->process.memory;
    for (size_t i = 0; i < heap->arena_count; i++) {
        struct malloc_state state = {0};
        page_cache_read(memory, glibc->arenas[i], &state, sizeof state);
        for (size_t bin = 0; bin < FASTBIN_COUNT; bin++)
            remove_list(heap, state.fastbins[bin], CHUNK_HEADER_SIZE, bin);
    }

    /* errno is one of those variables, and we know its place both among them and in a thread. */
    const Elf64_Phdr *variables = image_segment(glibc->image, PT_TLS);
    uint64_t errno_place = image_exports_find(glibc->image, memory, "errno") - glibc->image->bias;
    uint64_t from_pointer = capture->process.target->context.errno_offset - errno_place;
    for (size_t i = 0; variables && i < capture->records.count; i++)
        remove_thread_cache(heap, capture->records.records[i].thread_pointer + from_pointer,
                            MIN(variables->p_memsz, TLS_SIZE_MAX));
}
