#include "backtracer/target/tls.h"

#include "backtracer/target/image_exports.h"
#include "backtracer/unwind/arch.h"

enum {
    /* The table has two words an entry, and its length in the entry before the first. */
    ENTRY_SIZE = 2 * sizeof(uint64_t),
    STATIC_REACH = 1024 * 1024,
    THREAD_RECORD_SIZE = 2304,
    HEADER_SIZE = 2 * sizeof(uint64_t),
    POINTER_ALIGNMENT = 16,
    RELOCATIONS_MAX = 1 << 16,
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

/* Where the pointer to the table comes first, the record lies just below the thread pointer. */
static bool is_record_below(void)
{
    return arch.tls_table_offset == 0;
}

struct wire_span tls_control_block(uint64_t thread_pointer)
{
    return is_record_below() ? (struct wire_span){thread_pointer - THREAD_RECORD_SIZE,
                                                  THREAD_RECORD_SIZE + HEADER_SIZE}
                             : (struct wire_span){thread_pointer, THREAD_RECORD_SIZE};
}

/* From the thread pointer to the first block in its table, or 0. */
static uint64_t first_block_offset(struct page_cache *memory, uint64_t thread_pointer)
{
    uint64_t table;
    uint64_t block;
    return page_cache_read_word(memory, thread_pointer + arch.tls_table_offset, &table) && table &&
                   page_cache_read_word(memory, table + ENTRY_SIZE, &block)
               ? block - thread_pointer
               : 0;
}

/* The first and third words of a record that lies above the pointer both point at it. */
static bool points_at_itself(struct page_cache *memory, uint64_t at)
{
    uint64_t words[3];
    return page_cache_read(memory, at, words, sizeof words) && words[0] == at && words[1] != at &&
           words[2] == at;
}

uint64_t tls_pointer_in_stack(struct page_cache *memory, struct wire_span stack, uint64_t model)
{
    uint64_t offset = is_record_below() ? first_block_offset(memory, model) : 0;
    /* The blocks then lie between the pointer and the end, with room for some more. */
    uint64_t reach = CACHE_PAGE_SIZE + (offset ? tls_static_span(memory, model).size : 0);
    for (uint64_t below = POINTER_ALIGNMENT; below <= MIN(reach, stack.size);
         below += POINTER_ALIGNMENT) {
        uint64_t at = stack.address + stack.size - below;
        if (offset ? first_block_offset(memory, at) == offset : points_at_itself(memory, at))
            return at;
    }
    return 0;
}

bool tls_libc_offset(const struct image *libc, struct page_cache *memory, uint64_t *offset)
{
    uint64_t table = image_dynamic_address(libc, memory, DT_RELA);
    Elf64_Rela entry;
    uint64_t count = image_dynamic_value(libc, memory, DT_RELASZ) / sizeof entry;
    /* The relative ones come first. */
    for (uint64_t i = image_dynamic_value(libc, memory, DT_RELACOUNT);
         i < MIN(count, RELOCATIONS_MAX) &&
         page_cache_read(memory, table + i * sizeof entry, &entry, sizeof entry);
         i++) {
        if (entry.r_info == arch.tls_offset_relocation &&
            page_cache_read_word(memory, libc->bias + entry.r_offset, offset)) {
            *offset -= (uint64_t)entry.r_addend;
            return true;
        }
    }
    return false;
}

/* For debuggers, glibc describes a field as three numbers: its bits, its count and its offset. */
static uint32_t described(const struct image *libc, struct page_cache *memory, const char *name,
                          size_t index)
{
    uint64_t address = image_exports_find(libc, memory, name);
    uint32_t number = 0;
    if (address)
        page_cache_read(memory, address + index * sizeof number, &number, sizeof number);
    return number;
}

void tls_list_threads(const struct image *libc, struct page_cache *memory,
                      void (*found)(void *argument, int32_t tid, uint64_t thread_pointer),
                      void *argument)
{
    static const char *const lists[] = {"_thread_db_rtld_global__dl_stack_user",
                                        "_thread_db_rtld_global__dl_stack_used"};
    uint64_t globals = image_exports_find(libc, memory, "__nptl_rtld_global");
    if (!globals || !page_cache_read_word(memory, globals, &globals))
        return;
    uint32_t link_offset = described(libc, memory, "_thread_db_pthread_list", 2);
    uint32_t tid_offset = described(libc, memory, "_thread_db_pthread_tid", 2);
    uint32_t pointer_offset =
        is_record_below() ? described(libc, memory, "_thread_db_sizeof_pthread", 0) : 0;
    for (size_t i = 0; i < COUNT_OF(lists); i++) {
        uint64_t head = globals + described(libc, memory, lists[i], 2);
        uint64_t link = head;
        for (size_t count = 0; count < TARGET_THREADS_MAX &&
                               page_cache_read_word(memory, link, &link) && link != head;
             count++) {
            int32_t tid;
            if (page_cache_read(memory, link - link_offset + tid_offset, &tid, sizeof tid))
                found(argument, tid, link - link_offset + pointer_offset);
        }
    }
}
