#include "backtracer/target/unloaded.h"

#include <limits.h>
#include <string.h>

#include "backtracer/base/alloc.h"

enum {
    WORD = sizeof(uint64_t),
    CHUNK_ALIGNMENT = 2 * WORD,
    WINDOW_SIZE = 256 * 1024,
    ARENA_ALIGNMENT = 64 << 20, /* of the memory that malloc maps for a thread */
    /* Words of a struct link_map. free() has overwritten the first four, which are the public ones.
     */
    REAL_AT = 5, /* points at the record itself */
    NAMES_AT = 7,
    RECORD_WORDS_MIN = 100,
    RECORD_WORDS_MAX = 256,
    LIBRARY_SIZE_MAX = 1 << 30,
};

struct search {
    struct process *process;
    uint64_t address;
    char name[PATH_MAX];
    bool is_ambiguous;
};

/* Where l_map_start and l_map_end lie differs by release, but no other pair looks like them. */
static bool spans(const uint64_t *record, size_t count, uint64_t address)
{
    for (size_t i = NAMES_AT + 1; i + 1 < count; i++) {
        uint64_t start = record[i], end = record[i + 1];
        if (start && start % CACHE_PAGE_SIZE == 0 && start < end && end - start < LIBRARY_SIZE_MAX)
            return address >= start && address < roundup(end, CACHE_PAGE_SIZE);
    }
    return false;
}

/*
 * free() may write the size of the free chunk over the block's last word, which can hold the end of
 * the name. Then that end gives way to dots, even if it was only the NUL: nothing tells the two
 * apart. A chunk begins in its own mapping, so a greater number is the name's own text.
 */
static void mark_lost_end(struct process *process, uint64_t record, uint64_t text, char *name)
{
    const struct mapping *heap = memory_map_find(&process->map, record);
    uint64_t end = text + strlen(name), last = end - end % CHUNK_ALIGNMENT, size;
    if (end - last < WORD && last > text && last - text + sizeof "..." <= PATH_MAX &&
        page_cache_read_word(process->memory, last, &size) && size % CHUNK_ALIGNMENT == 0 &&
        size > last - record && heap && size <= last - heap->start)
        memcpy(name + (last - text), "...", sizeof "...");
}

/* The list of its names, and the first of those, follow it in the same block. */
static void consider(struct search *search, uint64_t at, uint64_t names)
{
    struct page_cache *memory = search->process->memory;
    uint64_t record[RECORD_WORDS_MAX], text;
    uint64_t count = (names - at) / WORD;
    char name[PATH_MAX];
    if (count < RECORD_WORDS_MIN || count > RECORD_WORDS_MAX ||
        !page_cache_read(memory, at, record, count * WORD) ||
        !spans(record, count, search->address) || !page_cache_read_word(memory, names, &text) ||
        text != names + 3 * WORD || !page_cache_read_string(memory, text, name, sizeof name) ||
        !*name)
        return;
    mark_lost_end(search->process, at, text, name);
    search->is_ambiguous |= *search->name && strcmp(search->name, name) != 0;
    memcpy(search->name, name, sizeof name);
}

static bool is_mallocs(const struct mapping *mapping)
{
    return strcmp(mapping->path, "[heap]") == 0 ||
           (mapping->writable && !mapping->inode && mapping->start % ARENA_ALIGNMENT == 0);
}

/* A small core has only some pages of the heap, and among them those that consider() once read. */
static bool read_window(struct target *target, uint64_t address, uint64_t *window, size_t size)
{
    if (target_read(target, address, window, size))
        return true;
    for (size_t at = 0; target->is_core && at < size; at += CACHE_PAGE_SIZE) {
        size_t part = MIN(size - at, CACHE_PAGE_SIZE);
        if (!target_read(target, address + at, window + at / WORD, part))
            memset(window + at / WORD, 0, part);
    }
    return target->is_core;
}

const char *unloaded_library_at(struct process *process, uint64_t address, uint64_t search_size,
                                struct deadline deadline, struct arena *arena)
{
    struct search search = {process, address};
    AUTO_FREE uint64_t *window = alloc_zeroed(WINDOW_SIZE, 1);
    for (size_t i = 0; i < process->map.count; i++) {
        const struct mapping *mapping = &process->map.mappings[i];
        for (uint64_t at = mapping->start; is_mallocs(mapping) && at < mapping->end;
             at += WINDOW_SIZE) {
            size_t size = MIN(mapping->end - at, WINDOW_SIZE);
            if (!search_size || deadline_passed(deadline) ||
                !read_window(process->target, at, window, size))
                break;
            search_size = less_or_zero(search_size, size);
            for (size_t word = 0; word < size / WORD; word++) {
                uint64_t record = at + (word - REAL_AT) * WORD, names;
                if (window[word] == record &&
                    page_cache_read_word(process->memory, record + NAMES_AT * WORD, &names))
                    consider(&search, record, names);
            }
        }
    }
    return *search.name && !search.is_ambiguous ? arena_string(arena, search.name) : NULL;
}
