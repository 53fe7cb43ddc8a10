#include "backtracer/base/page_cache.h"

#include <string.h>

#include "backtracer/base/address_table.h"
#include "backtracer/base/alloc.h"

enum {
    SLOTS_MIN = 2 * MEMORY_BATCH_MAX,
    SLOTS_MAX = 512,
    INDEX_SIZE = 8192,
    READ_AHEAD_MAX = 32,
};

enum page_state {
    PAGE_EMPTY,
    PAGE_READABLE,
    PAGE_UNREADABLE
};

struct page_cache {
    memory_reader *read;
    void *source;
    size_t slot_count;
    size_t next_slot;
    uint64_t after_last_miss; /* a miss on this page means that a deep stack is being walked */
    size_t read_ahead;
    uint16_t slot_by_hash[INDEX_SIZE]; /* a hint: the slot may hold another page by now */
    struct {
        uint64_t page;
        enum page_state state;
    } slots[SLOTS_MAX];
    unsigned char bytes[][CACHE_PAGE_SIZE];
};

struct page_cache *page_cache_create(memory_reader *read, void *source, size_t limit)
{
    size_t count = limit ? limit / CACHE_PAGE_SIZE : SLOTS_MAX;
    count = MAX(SLOTS_MIN, MIN(count, SLOTS_MAX));
    struct page_cache *cache = alloc_zeroed(1, sizeof *cache + count * CACHE_PAGE_SIZE);
    cache->slot_count = count;
    cache->read = read;
    cache->source = source;
    return cache;
}

void page_cache_destroy(struct page_cache *cache)
{
    free(cache);
}

void page_cache_forget(struct page_cache *cache, uint64_t start, uint64_t end)
{
    for (size_t i = 0; i < cache->slot_count; i++) {
        uint64_t page = cache->slots[i].page;
        if (page >= start / CACHE_PAGE_SIZE && page <= end / CACHE_PAGE_SIZE)
            cache->slots[i].state = PAGE_EMPTY;
    }
}

static uint16_t *hint_for(struct page_cache *cache, uint64_t page)
{
    return &cache->slot_by_hash[address_hash(page) % INDEX_SIZE];
}

static bool holds(struct page_cache *cache, uint64_t page)
{
    size_t slot = *hint_for(cache, page);
    return cache->slots[slot].page == page && cache->slots[slot].state != PAGE_EMPTY;
}

void page_cache_prefetch(struct page_cache *cache, const uint64_t *addresses, size_t count)
{
    struct memory_read reads[MEMORY_BATCH_MAX];
    size_t first_slot = cache->next_slot;
    size_t wanted = 0;
    for (size_t i = 0; i < count; i++) {
        uint64_t page = addresses[i] / CACHE_PAGE_SIZE;
        if (holds(cache, page))
            continue;
        size_t slot = cache->next_slot++ % cache->slot_count;
        cache->slots[slot].page = page;
        cache->slots[slot].state = PAGE_UNREADABLE;
        *hint_for(cache, page) = (uint16_t)slot;
        reads[wanted++] =
            (struct memory_read){page * CACHE_PAGE_SIZE, CACHE_PAGE_SIZE, cache->bytes[slot]};
    }
    if (wanted)
        cache->read(cache->source, reads, wanted);
    for (size_t i = 0; i < wanted; i++) {
        if (reads[i].succeeded)
            cache->slots[(first_slot + i) % cache->slot_count].state = PAGE_READABLE;
    }
}

/* Pages in a run never share a hint, so the first is still findable afterwards. */
static void fetch_from(struct page_cache *cache, uint64_t page)
{
    bool in_sequence = cache->read_ahead && page == cache->after_last_miss;
    cache->read_ahead = in_sequence ? MIN(cache->read_ahead * 2, READ_AHEAD_MAX) : 1;
    cache->after_last_miss = page + cache->read_ahead;
    uint64_t addresses[READ_AHEAD_MAX];
    for (size_t i = 0; i < cache->read_ahead; i++)
        addresses[i] = (page + i) * CACHE_PAGE_SIZE;
    page_cache_prefetch(cache, addresses, cache->read_ahead);
}

/* The bytes from `address` to the end of its page, or NULL. Valid until the next call. */
static const unsigned char *bytes_at(struct page_cache *cache, uint64_t address)
{
    uint64_t page = address / CACHE_PAGE_SIZE;
    if (!holds(cache, page))
        fetch_from(cache, page);
    size_t slot = *hint_for(cache, page);
    if (cache->slots[slot].page != page || cache->slots[slot].state != PAGE_READABLE)
        return NULL;
    return cache->bytes[slot] + address % CACHE_PAGE_SIZE;
}

bool page_cache_read(struct page_cache *cache, uint64_t address, void *into, size_t size)
{
    for (size_t done = 0; done < size;) {
        const unsigned char *bytes = bytes_at(cache, address + done);
        if (!bytes)
            return false;
        size_t part = MIN(size - done, CACHE_PAGE_SIZE - (address + done) % CACHE_PAGE_SIZE);
        memcpy((char *)into + done, bytes, part);
        done += part;
    }
    return true;
}

bool page_cache_read_word(struct page_cache *cache, uint64_t address, uint64_t *word)
{
    if (address % sizeof *word)
        return page_cache_read(cache, address, word, sizeof *word);
    const unsigned char *bytes = bytes_at(cache, address);
    if (bytes)
        memcpy(word, bytes, sizeof *word);
    return bytes;
}

bool page_cache_read_string(struct page_cache *cache, uint64_t address, char *into, size_t capacity)
{
    for (size_t length = 0;;) {
        const char *bytes = (const char *)bytes_at(cache, address + length);
        size_t in_page = CACHE_PAGE_SIZE - (address + length) % CACHE_PAGE_SIZE;
        size_t part = bytes ? strnlen(bytes, MIN(in_page, capacity - 1 - length)) : 0;
        if (part)
            memcpy(into + length, bytes, part);
        length += part;
        into[length] = '\0';
        if (part < in_page)
            return bytes;
    }
}
