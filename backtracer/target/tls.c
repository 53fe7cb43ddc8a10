#include "backtracer/target/tls.h"

#include "backtracer/unwind/arch.h"

enum {
    /* The table has two words an entry, and its length in the entry before the first. */
    ENTRY_SIZE = 2 * sizeof(uint64_t),
    STATIC_REACH = 1024 * 1024,
    THREAD_RECORD_SIZE = 2304,
};

size_t tls_blocks(struct page_cache *memory, uint64_t thread_pointer,
                  uint64_t blocks[TLS_MODULES_MAX])
{
    uint64_t table;
    uint64_t length;
    if (!page_cache_read_word(memory, thread_pointer + arch.tls_table_offset, &table) ||
        !page_cache_read_word(memory, table - ENTRY_SIZE, &length))
        return 0;
    size_t count = 0;
    for (uint64_t module = 1; module <= MIN(length, TLS_MODULES_MAX); module++) {
        uint64_t block;
        if (page_cache_read_word(memory, table + module * ENTRY_SIZE, &block) && block &&
            block != UINT64_MAX)
            blocks[count++] = block;
    }
    return count;
}

struct wire_span tls_static_span(struct page_cache *memory, uint64_t thread_pointer)
{
    uint64_t blocks[TLS_MODULES_MAX];
    uint64_t lowest = thread_pointer;
    uint64_t highest = thread_pointer;
    for (size_t i = tls_blocks(memory, thread_pointer, blocks); i-- > 0;) {
        if (blocks[i] + STATIC_REACH > thread_pointer &&
            blocks[i] < thread_pointer + STATIC_REACH) {
            lowest = MIN(lowest, blocks[i]);
            highest = MAX(highest, blocks[i]);
        }
    }
    /* The record is on the side of the thread pointer where the blocks are not. */
    if (highest > thread_pointer)
        lowest -= THREAD_RECORD_SIZE;
    lowest -= lowest % sizeof(uint64_t);
    return (struct wire_span){lowest, highest + THREAD_RECORD_SIZE - lowest};
}
