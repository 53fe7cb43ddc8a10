/* Finds malloc's arenas, and the memory that each has cut into chunks. */
#include "backtracer/heap/glibc.h"

#include <stddef.h>
#include <string.h>

#include "backtracer/target/image_exports.h"
#include "backtracer/unwind/arch.h"

enum {
    MINOR_FIRST = 32, /* from which free lists are masked */
    MINOR_LAST = 41,  /* after which the thread caches changed shape */
    NONCONTIGUOUS = 2,
    /* A thread arena is a chain of regions of this size and alignment, each with a heap_info. */
    REGION_SIZE = 64 << 20,
    REGIONS_MAX = 1 << 16,
    DATA_SEARCH_MAX = 1 << 20,
};

struct heap_info {
    uint64_t arena;
    uint64_t previous;
    uint64_t size;
};

PRINTF_LIKE(2) static bool refuse(struct heap *heap, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    const char *why = arena_vformat(&heap->arena, format, arguments);
    va_end(arguments);
    report_note(heap->capture->report, "heap-unknown", "the heap cannot be read: %s", why);
    return false;
}

static bool find_libc(struct heap *heap, struct glibc *glibc)
{
    struct process *process = &heap->capture->process;
    if (!process->map.count)
        return refuse(heap, "there is no memory map");
    process_find_all_images(process);
    for (size_t i = 0; i < process->image_count; i++) {
        const struct image *image = process->images[i];
        const char *name = basename(image->path);
        if (strcmp(name, "libc.so.6") == 0 || strncmp(name, "libc-2.", strlen("libc-2.")) == 0)
            glibc->image = image;
        else if (strncmp(name, "ld-linux", strlen("ld-linux")) != 0 &&
                 image_exports_find(image, process->memory, "malloc"))
            return refuse(heap, "malloc comes from %s, and only glibc's is understood",
                          image->path);
    }
    return glibc->image ||
           refuse(heap, "the process does not use glibc, whose malloc alone is understood");
}

static bool check_version(struct heap *heap, const struct glibc *glibc)
{
    struct page_cache *memory = heap->capture->process.memory;
    uint64_t text;
    char version[16] = "";
    if (arch.evaluate_getter(
            memory, image_exports_find(glibc->image, memory, "gnu_get_libc_version"), 0, &text))
        page_cache_read_string(memory, text, version, sizeof version);
    long minor = strncmp(version, "2.", 2) == 0 ? strtol(version + 2, NULL, 10) : 0;
    heap->allocator = arena_format(&heap->arena, "glibc %s", version);
    return (minor >= MINOR_FIRST && minor <= MINOR_LAST) ||
           refuse(heap, "glibc 2.%d to 2.%d are understood, and this is %s", MINOR_FIRST,
                  MINOR_LAST, *version ? version : "of an unknown version");
}

static bool read_arena(struct heap *heap, uint64_t address, struct malloc_state *state)
{
    /* The last bin is never used, and an empty bin points twice at just before itself. */
    size_t last = COUNT_OF(state->bins) - 2;
    uint64_t empty =
        address + offsetof(struct malloc_state, bins) + last * sizeof(uint64_t) - CHUNK_HEADER_SIZE;
    uint64_t word;
    struct page_cache *memory = heap->capture->process.memory;
    return page_cache_read_word(memory, empty + CHUNK_HEADER_SIZE, &word) && word == empty &&
           page_cache_read(memory, address, state, sizeof *state) &&
           state->bins[last + 1] == empty && state->system_mem <= state->max_system_mem &&
           state->top && state->next;
}

/* The arenas form a ring. Returns how many, or 0 if `first` is not on one. */
static size_t follow_ring(struct heap *heap, uint64_t first, uint64_t *arenas)
{
    struct malloc_state state;
    uint64_t address = first;
    for (size_t count = 0; count < GLIBC_ARENAS_MAX && read_arena(heap, address, &state);) {
        arenas[count++] = address;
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
            heap->arena_count = follow_ring(heap, arena, glibc->arenas);
            if (heap->arena_count)
                return true;
        }
    }
    return refuse(heap, "malloc has no arena that we recognise; it may never have been called");
}

static void note_unfollowed(struct heap *heap, uint64_t arena, const char *why)
{
    heap_note_partial(heap, arena_format(&heap->arena, "the arena at 0x%jx was not read whole: %s",
                                         (uintmax_t)arena, why));
}

/* The top chunk's size is the likeliest of all to be overwritten, so the map gives the extent. */
static void add_main_arena(struct heap *heap, uint64_t arena, const struct malloc_state *state)
{
    const struct memory_map *map = &heap->capture->process.map;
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
    page_cache_read_word(heap->capture->process.memory, state->top + sizeof(uint64_t), &top_size);
    uint64_t end = state->top + (top_size & ~UINT64_C(15));
    if (end > last->end || end <= state->top || end % CACHE_PAGE_SIZE)
        end = last->end;
    uint64_t start = roundup(end - state->system_mem, CHUNK_HEADER_SIZE);
    if (state->top % CHUNK_HEADER_SIZE || start > state->top || !memory_map_find(map, start))
        note_unfollowed(heap, arena, "its size does not match the memory map");
    else
        heap_add_segment(heap,
                         (struct heap_segment){start, end, state->top, .was_locked = state->mutex});
}

static void add_thread_arena(struct heap *heap, uint64_t arena, const struct malloc_state *state)
{
    /* The arena follows the first region's heap_info, whose size depends on the version. */
    uint64_t header_size = arena % REGION_SIZE;
    uint64_t region = state->top - state->top % REGION_SIZE;
    for (int i = 0; region && i < REGIONS_MAX && heap->segment_count < REGIONS_MAX; i++) {
        struct heap_info info;
        if (header_size > CACHE_PAGE_SIZE ||
            !page_cache_read(heap->capture->process.memory, region, &info, sizeof info) ||
            info.arena != arena || info.size > REGION_SIZE || info.size < CACHE_PAGE_SIZE ||
            info.previous % REGION_SIZE)
            break;
        uint64_t start = region + header_size + (info.previous ? 0 : sizeof *state);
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
    *glibc = (struct glibc){0};
    if (!find_libc(heap, glibc) || !check_version(heap, glibc) || !find_ring(heap, glibc))
        return false;
    for (size_t i = 0; i < heap->arena_count; i++) {
        struct malloc_state state;
        if (read_arena(heap, glibc->arenas[i], &state))
            (i ? add_thread_arena : add_main_arena)(heap, glibc->arenas[i], &state);
    }
    heap_sort_segments(heap);
    return true;
}
