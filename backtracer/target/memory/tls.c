#include "backtracer/target/memory/tls.h"

#include <link.h>

#include "backtracer/arch/arch.h"
#include "backtracer/target/memory/image_exports.h"
#include "backtracer/target/proc/tasks.h"

enum {
    /* The table has two words an entry, and its length in the entry before the first. */
    ENTRY_SIZE = 2 * sizeof(uint64_t),
    STATIC_REACH = 1024 * 1024,
    THREAD_RECORD_SIZE = 2304,
    HEADER_SIZE = 2 * sizeof(uint64_t),
    POINTER_ALIGNMENT = 16,
    RELOCATIONS_MAX = 1 << 16,
    SLOTS_MAX = 4096,
};

#define STACK_SIZE_MAX (UINT64_C(1) << 38)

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

struct span tls_static_span(struct page_cache *memory, uint64_t thread_pointer)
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
    return (struct span){lowest, highest + THREAD_RECORD_SIZE - lowest};
}

/* Where the pointer to the table comes first, the record lies just below the thread pointer. */
static bool is_record_below(void)
{
    return arch.tls_table_offset == 0;
}

struct span tls_control_block(uint64_t thread_pointer)
{
    return is_record_below() ? (struct span){thread_pointer - THREAD_RECORD_SIZE,
                                             THREAD_RECORD_SIZE + HEADER_SIZE}
                             : (struct span){thread_pointer, THREAD_RECORD_SIZE};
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

uint64_t tls_pointer_in_stack(struct page_cache *memory, struct span stack, uint64_t model)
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

/* The loader's record, or 0. Debuggers are told where its fields are. */
static uint64_t loader_globals(const struct image *libc, struct page_cache *memory)
{
    uint64_t globals = image_exports_find(libc, memory, "__nptl_rtld_global");
    return globals && page_cache_read_word(memory, globals, &globals) ? globals : 0;
}

uint64_t tls_program_block(const struct image *program, uint64_t thread_pointer)
{
    const Elf64_Phdr *segment = image_segment(program, PT_TLS);
    if (!segment)
        return 0;
    uint64_t mask = MAX(segment->p_align, 1) - 1;
    if (is_record_below())
        return thread_pointer + HEADER_SIZE + ((segment->p_vaddr - HEADER_SIZE) & mask);
    return thread_pointer - segment->p_memsz - (-(segment->p_vaddr + segment->p_memsz) & mask);
}

/* What the loader has for each number of a module. */
struct module_slot {
    uint64_t generation, link_map;
};

/* The slots are in a chain of arrays. Returns the library's number, or 0. */
static uint64_t find_module(const struct image *libc, struct page_cache *memory,
                            const struct image *library, struct module_slot *slot)
{
    uint64_t globals = loader_globals(libc, memory), at = 0, index = 0;
    uint32_t offset =
        described(libc, memory, "_thread_db_rtld_global__dl_tls_dtv_slotinfo_list", 2);
    struct {
        uint64_t length, next;
    } array = {0};
    if (!globals || !offset || !page_cache_read_word(memory, globals + offset, &array.next))
        return 0;
    for (uint64_t module = 0; module < SLOTS_MAX; module++, index++) {
        if (index == array.length) {
            at = array.next, index = 0;
            if (!page_cache_read(memory, at, &array, sizeof array))
                return 0;
        }
        struct link_map map;
        if (page_cache_read(memory, at + sizeof array + index * sizeof *slot, slot, sizeof *slot) &&
            slot->link_map && page_cache_read(memory, slot->link_map, &map, sizeof map) &&
            image_segment_at(library, (uintptr_t)map.l_ld))
            return module;
    }
    return 0;
}

uint64_t tls_library_block(const struct image *libc, struct page_cache *memory,
                           const struct image *library, uint64_t thread_pointer)
{
    struct module_slot slot;
    uint64_t module =
        image_segment(library, PT_TLS) ? find_module(libc, memory, library, &slot) : 0;
    uint64_t offset, table, generation, block;
    uint32_t field = module ? described(libc, memory, "_thread_db_link_map_l_tls_offset", 2) : 0;
    if (!field || !page_cache_read_word(memory, slot.link_map + field, &offset))
        return 0;
    if ((int64_t)offset > 0)
        return is_record_below() ? thread_pointer + offset : thread_pointer - offset;
    /* A table that is older than the library has the block of one that was unloaded. */
    bool is_given = page_cache_read_word(memory, thread_pointer + arch.tls_table_offset, &table) &&
                    page_cache_read_word(memory, table, &generation) &&
                    generation >= slot.generation &&
                    page_cache_read_word(memory, table + module * ENTRY_SIZE, &block);
    return is_given && block != UINT64_MAX ? block : 0;
}

/* libc's lists of its records of threads. */
struct thread_lists {
    struct page_cache *memory;
    uint64_t heads[2];
    size_t head_count;
    uint32_t link_offset;
    size_t current; /* the list that is being followed */
    uint64_t link;
    size_t length;
};

/* Debuggers are told of those with a stack of libc's and those with the program's. */
static struct thread_lists find_lists(const struct image *libc, struct page_cache *memory)
{
    uint64_t globals = loader_globals(libc, memory);
    if (!globals)
        return (struct thread_lists){0};
    return (struct thread_lists){
        memory,
        {globals + described(libc, memory, "_thread_db_rtld_global__dl_stack_used", 2),
         globals + described(libc, memory, "_thread_db_rtld_global__dl_stack_user", 2)},
        .head_count = 2,
        .link_offset = described(libc, memory, "_thread_db_pthread_list", 2)};
}

/* 0 after the last. */
static uint64_t next_record(struct thread_lists *lists)
{
    for (; lists->current < lists->head_count; lists->current++, lists->length = 0) {
        uint64_t head = lists->heads[lists->current];
        uint64_t link = lists->length ? lists->link : head;
        if (lists->length++ < THREADS_MAX &&
            page_cache_read_word(lists->memory, link, &lists->link) && lists->link != head &&
            lists->link > lists->link_offset)
            return lists->link - lists->link_offset;
    }
    return 0;
}

void tls_list_threads(const struct image *libc, struct page_cache *memory,
                      void (*found)(void *argument, int32_t tid, uint64_t thread_pointer),
                      void *argument)
{
    struct thread_lists lists = find_lists(libc, memory);
    uint32_t tid_offset = described(libc, memory, "_thread_db_pthread_tid", 2);
    uint32_t pointer_offset =
        is_record_below() ? described(libc, memory, "_thread_db_sizeof_pthread", 0) : 0;
    for (uint64_t record; (record = next_record(&lists));) {
        int32_t tid;
        if (page_cache_read(memory, record + tid_offset, &tid, sizeof tid))
            found(argument, tid, record + pointer_offset);
    }
}

/* Nothing says where in a record its stack is described, but no other three words will fit. */
static bool find_guarded_stack(struct page_cache *memory, uint64_t record, size_t record_size,
                               struct guarded_span *stack)
{
    uint64_t words[CACHE_PAGE_SIZE / sizeof(uint64_t)];
    size_t count = MIN(record_size / sizeof *words, COUNT_OF(words));
    if (!page_cache_read(memory, record, words, count * sizeof *words))
        return false;
    for (size_t i = 0; i + 2 < count; i++) {
        uint64_t start = words[i];
        uint64_t size = words[i + 1];
        uint64_t guard_size = words[i + 2];
        /* The size is that which the program asked for, and need not be in pages. */
        *stack = (struct guarded_span){start, start + guard_size,
                                       roundup(start + size, CACHE_PAGE_SIZE)};
        if (start && guard_size && (start | guard_size) % CACHE_PAGE_SIZE == 0 &&
            start < stack->guard_end && stack->guard_end < record && record < stack->end &&
            size < STACK_SIZE_MAX)
            return true;
    }
    return false;
}

void tls_list_guarded_stacks(const struct image *libc, struct page_cache *memory,
                             void (*found)(void *argument, struct guarded_span stack),
                             void *argument)
{
    struct thread_lists lists = find_lists(libc, memory);
    /* Stacks that are kept for reuse are on the list that follows the program's own. */
    if (lists.head_count)
        lists.heads[1] += 2 * sizeof(uint64_t);
    size_t record_size = described(libc, memory, "_thread_db_sizeof_pthread", 0);
    for (uint64_t record; (record = next_record(&lists));) {
        struct guarded_span stack;
        if (find_guarded_stack(memory, record, record_size, &stack))
            found(argument, stack);
    }
}
