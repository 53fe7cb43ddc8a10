/*
 * The target's memory, read a page at a time and remembered, unreadable pages included. The cache
 * has a fixed size and forgets its oldest page first.
 */
#pragma once

#include <stdbool.h>

#include "backtracer/base/macros.h"

enum {
    /* Divides every real page size, so that a page is readable either whole or not at all. */
    CACHE_PAGE_SIZE = 4096,
    MEMORY_READ_MAX = 64 * 1024,
    MEMORY_BATCH_MAX = 64,
};

struct memory_read {
    uint64_t address;
    size_t size; /* at most MEMORY_READ_MAX */
    void *into;
    bool succeeded; /* for all of it */
};

/* Takes up to MEMORY_BATCH_MAX at once, because a round trip costs more than the bytes do. */
typedef void memory_reader(void *source, struct memory_read *reads, size_t count);

struct page_cache;

/* `limit` is in bytes, or 0 for the usual size. */
struct page_cache *page_cache_create(memory_reader *read, void *source, size_t limit);
void page_cache_destroy(struct page_cache *cache);

bool page_cache_read(struct page_cache *cache, uint64_t address, void *into, size_t size);
bool page_cache_read_word(struct page_cache *cache, uint64_t address, uint64_t *word);

/* Copies up to `capacity - 1` bytes of a string. False if it runs into unreadable memory. */
bool page_cache_read_string(struct page_cache *cache, uint64_t address, char *into,
                            size_t capacity);

/* For memory that may have changed. */
void page_cache_forget(struct page_cache *cache, uint64_t start, uint64_t end);

/* Fetches the pages of up to MEMORY_BATCH_MAX addresses in one round trip. */
void page_cache_prefetch(struct page_cache *cache, const uint64_t *addresses, size_t count);
