/* Finds malloc's arenas, and the memory that each has cut into chunks. */
#include "backtracer/inspect/heap/glibc/internals.h"

#include <stddef.h>
#include <string.h>

#include "backtracer/target/memory/glibc_version.h"

enum {
    MINOR_FIRST = 32, /* from which free lists are masked */
    NONCONTIGUOUS = 2,
    /* A thread arena is a chain of regions of this size and alignment, each with a heap_info. */
    REGION_SIZE = 64 << 20,
    REGIONS_MAX = 1 << 16,
    DATA_SEARCH_MAX = 1 << 20,
    FAST_PART_SIZE =
        offsetof(struct malloc_state, top) - offsetof(struct malloc_state, have_fastchunks),
    SORTED_PART_SIZE = sizeof(struct malloc_state) - offsetof(struct malloc_state, top),
};

static const struct glibc_layout layouts[] = {
    {41, .has_fastbins = true, .cache_bins = 64, .cache_counts_chunks = true},
    {42, .has_fastbins = true, .cache_bins = 76},
    {43, .cache_bins = 76, .mapped_tail = CHUNK_HEADER_SIZE},
};

struct heap_info {
    uint64_t arena;
    uint64_t previous;
    uint64_t size;
};

bool glibc_is_in(const struct image *image)
{
    const char *name = basename(image->path);
    return strcmp(name, "libc.so.6") == 0 || strncmp(name, "libc-2.", strlen("libc-2.")) == 0;
}

static bool choose_layout(struct heap *heap, struct glibc *glibc)
{
    struct glibc_version version =
        glibc_version_of(glibc->image, heap->inspection->process->memory);
    heap->allocator = arena_format(&heap->arena, "glibc %s", version.text);
    for (size_t i = 0; i < COUNT_OF(layouts) && version.minor >= MINOR_FIRST; i++) {
        glibc->layout = &layouts[i];
        if (version.minor <= layouts[i].last_minor)
            return true;
    }
    return heap_refuse(heap, "glibc 2.%d to 2.%ld are understood, and this is %s", MINOR_FIRST,
                       layouts[COUNT_OF(layouts) - 1].last_minor,
                       *version.text ? version.text : "of an unknown version");
}

static uint64_t arena_record_size(const struct glibc *glibc)
{
    return sizeof(struct malloc_state) - (glibc->layout->has_fastbins ? 0 : FAST_PART_SIZE);
}

bool glibc_read_arena(struct heap *heap, const struct glibc *glibc, uint64_t address,
                      struct malloc_state *state)
{
    uint64_t top_field = address + arena_record_size(glibc) - SORTED_PART_SIZE;
    /* The last bin is never used, and an empty bin points twice at just before itself. */
    size_t last = COUNT_OF(state->bins) - 2;
    uint64_t empty = top_field + offsetof(struct malloc_state, bins) -
                     offsetof(struct malloc_state, top) + last * sizeof(uint64_t) -
                     CHUNK_HEADER_SIZE;
    uint64_t word;
    struct page_cache *memory = heap->inspection->process->memory;
    memset(state->fastbins, 0, sizeof state->fastbins);
    return page_cache_read_word(memory, empty + CHUNK_HEADER_SIZE, &word) && word == empty &&
           page_cache_read(memory, address, state, top_field - address) &&
           page_cache_read(memory, top_field, (char *)state + offsetof(struct malloc_state, top),
                           SORTED_PART_SIZE) &&
           state->bins[last + 1] == empty && state->system_mem <= state->max_system_mem &&
           state->top && state->next;
}

/* The arenas form a ring. Returns how many, or 0 if `first` is not on one. */
static size_t follow_ring(struct heap *heap, struct glibc *glibc, uint64_t first)
{
    struct malloc_state state;
    uint64_t address = first;
    for (size_t count = 0;
         count < GLIBC_ARENAS_MAX && glibc_read_arena(heap, glibc, address, &state);) {
        glibc->arenas[count++] = address;
        address = state.next;
        if (address == first)
            return count;
    }
    return 0;
}

static bool find_ring(struct heap *heap, struct glibc *glibc)
{
    const struct image *libc = glibc->image;
    glibc->arenas = arena_alloc(&heap->arena, GLIBC_ARENAS_MAX * sizeof *glibc->arenas);
    for (const Elf64_Phdr *at = libc->segments; at < libc->segments + libc->header.e_phnum; at++) {
        if (at->p_type != PT_LOAD || !(at->p_flags & PF_W))
            continue;
        glibc->data_start = roundup(libc->bias + at->p_vaddr, sizeof(uint64_t));
        glibc->data_end = glibc->data_start + MIN(at->p_filesz, DATA_SEARCH_MAX);
        for (uint64_t arena = glibc->data_start; arena < glibc->data_end;
             arena += sizeof(uint64_t)) {
            heap->arena_count = follow_ring(heap, glibc, arena);
            if (heap->arena_count)
                return true;
        }
    }
    return heap_refuse(heap,
                       "malloc has no arena that we recognise; it may never have been called");
}

static void note_unfollowed(struct heap *heap, uint64_t arena, const char *why)
{
    heap_note_partial(heap, arena_format(&heap->arena, "the arena at 0x%jx was not read whole: %s",
                                         (uintmax_t)arena, why));
}

/* The top chunk's size is the likeliest of all to be overwritten, so the map gives the extent. */
static void add_main_arena(struct heap *heap, struct glibc *glibc, uint64_t arena,
                           const struct malloc_state *state)
{
    const struct memory_map *map = &heap->inspection->process->map;
    const struct mapping *last = memory_map_find(map, state->top);
    if (!state->system_mem)
        return;
    if (!last || (state->flags & NONCONTIGUOUS)) {
        note_unfollowed(heap, arena, "it has outgrown the program break, and is in pieces");
        return;
    }
    /* A fork splits the mapping where the heap grows on. */
    while (last + 1 < map->mappings + map->count && last[1].start == last->end &&
           strcmp(last[1].path, "[heap]") == 0)
        last++;
    uint64_t top_size = 0;
    page_cache_read_word(heap->inspection->process->memory, state->top + sizeof(uint64_t),
                         &top_size);
    uint64_t end = state->top + (top_size & ~UINT64_C(15));
    if (end > last->end || end <= state->top || end % CACHE_PAGE_SIZE)
        end = last->end;
    uint64_t start = roundup(end - state->system_mem, CHUNK_HEADER_SIZE);
    glibc->break_start = start;
    if (state->top % CHUNK_HEADER_SIZE || start > state->top || !memory_map_find(map, start))
        note_unfollowed(heap, arena, "its size does not match the memory map");
    else
        heap_add_segment(heap,
                         (struct heap_segment){start, end, state->top, .was_locked = state->mutex});
}

static void add_thread_arena(struct heap *heap, struct glibc *glibc, uint64_t arena,
                             const struct malloc_state *state)
{
    /* The arena follows the first region's heap_info, whose size depends on the version. */
    uint64_t header_size = arena % REGION_SIZE;
    uint64_t region = state->top - state->top % REGION_SIZE;
    for (int i = 0; region && i < REGIONS_MAX && heap->segment_count < REGIONS_MAX; i++) {
        struct heap_info info;
        if (header_size > CACHE_PAGE_SIZE ||
            !page_cache_read(heap->inspection->process->memory, region, &info, sizeof info) ||
            info.arena != arena || info.size > REGION_SIZE || info.size < CACHE_PAGE_SIZE ||
            info.previous % REGION_SIZE)
            break;
        uint64_t start = region + header_size + (info.previous ? 0 : arena_record_size(glibc));
        /* The walk runs up to the top chunk, and must not leave the region. */
        if (!i && state->top + CHUNK_HEADER_SIZE > region + info.size)
            break;
        heap_add_segment(heap, (struct heap_segment){roundup(start, CHUNK_HEADER_SIZE),
                                                     region + info.size, i ? 0 : state->top,
                                                     .was_locked = state->mutex});
        region = info.previous;
    }
    if (region)
        note_unfollowed(heap, arena, "its regions are damaged, or are huge pages");
}

bool glibc_find_arenas(struct heap *heap, struct glibc *glibc)
{
    if (!choose_layout(heap, glibc) || !find_ring(heap, glibc))
        return false;
    for (size_t i = 0; i < heap->arena_count; i++) {
        /* Its pointers to the headers of free chunks lie inside the objects before those. */
        heap_cover(heap, glibc->arenas[i], glibc->arenas[i] + arena_record_size(glibc));
        struct malloc_state state;
        if (glibc_read_arena(heap, glibc, glibc->arenas[i], &state))
            (i ? add_thread_arena : add_main_arena)(heap, glibc, glibc->arenas[i], &state);
    }
    heap_sort_segments(heap);
    return true;
}
