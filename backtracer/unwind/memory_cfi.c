#include "backtracer/unwind/memory_cfi.h"

#include <dwarf.h>
#include <libunwind-ptrace.h>

#include "backtracer/arch/arch.h"
#include "backtracer/base/address_table.h"
#include "backtracer/base/alloc.h"
#include "backtracer/base/arena.h"
#include "backtracer/unwind/step_rules.h"

enum {
    /* A DWARF expression can loop, and every turn of one reads its own bytes. */
    READS_PER_STEP_MAX = 1000000,
    RULE_CACHE_SIZE = 4096,
    /* A larger cache costs more to set up than a few stacks do to unwind. */
    LOOKUPS_BEFORE_GROWING = 256,
    TABLE_PAGES_AT_ONCE = 12,
    STEPS_BEFORE_LEARNING = 256,
    LEARNT_MAX = 4096,
};

/* Exported for libunwind-ptrace, but in no header. */
extern int UNW_OBJ(dwarf_search_unwind_table)(unw_addr_space_t space, unw_word_t address,
                                              unw_dyn_info_t *table, unw_proc_info_t *procedure,
                                              int need_unwind_info, void *argument);

struct learnt {
    bool is_usual;
    struct step_rules rules;
};

struct memory_cfi {
    struct process *process;
    unw_addr_space_t space;
    size_t lookups, steps;
    struct address_table learnt; /* by instruction */
    struct arena arena;

    /* The step in progress. */
    const struct registers *frame;
    uint64_t instruction;
    size_t reads_left;
    bool not_covered;
    bool is_trial, has_left_trial;
};

/* The one form of .eh_frame_hdr that linkers write, and that libunwind can search. */
struct search_table_header {
    uint8_t version;
    uint8_t frames_encoding;
    uint8_t count_encoding;
    uint8_t entry_encoding;
    int32_t frames;
    uint32_t count;
};

/* A binary search would ask for its pages one by one. A small image's rules come along with it. */
static void prefetch_search_table(struct page_cache *memory, const struct image *image,
                                  const Elf64_Phdr *table)
{
    uint64_t start = image->bias + table->p_vaddr;
    const Elf64_Phdr *segment = image_segment_at(image, start);
    uint64_t most = (uint64_t)(TABLE_PAGES_AT_ONCE - 1) * CACHE_PAGE_SIZE;
    if (!segment || table->p_memsz > most)
        return;
    uint64_t rest = segment->p_vaddr + segment->p_memsz - table->p_vaddr;
    uint64_t end = start + (rest <= most ? rest : table->p_memsz);
    uint64_t pages[TABLE_PAGES_AT_ONCE];
    size_t count = 0;
    for (uint64_t at = start - start % CACHE_PAGE_SIZE; at < end; at += CACHE_PAGE_SIZE)
        pages[count++] = at;
    page_cache_prefetch(memory, pages, count);
}

static bool find_search_table(struct process *process, uint64_t address, unw_dyn_info_t *table)
{
    const struct image *image = process_image_at(process, address);
    const Elf64_Phdr *segment = image ? image_segment(image, PT_GNU_EH_FRAME) : NULL;
    if (!segment)
        return false;
    prefetch_search_table(process->memory, image, segment);
    uint64_t start = image->bias + segment->p_vaddr;
    struct search_table_header header;
    if (!page_cache_read(process->memory, start, &header, sizeof header) || header.version != 1 ||
        header.frames_encoding != (DW_EH_PE_pcrel | DW_EH_PE_sdata4) ||
        header.count_encoding != DW_EH_PE_udata4 ||
        header.entry_encoding != (DW_EH_PE_datarel | DW_EH_PE_sdata4))
        return false;
    *table = (unw_dyn_info_t){
        .start_ip = image->start,
        .end_ip = image->end,
        .format = UNW_INFO_FORMAT_REMOTE_TABLE,
        .u.rti = {.segbase = start, .table_data = start + sizeof header, .table_len = header.count},
    };
    return true;
}

static int find_procedure(unw_addr_space_t space, unw_word_t address, unw_proc_info_t *procedure,
                          int need_unwind_info, void *argument)
{
    struct memory_cfi *cfi = argument;
    cfi->lookups++;
    unw_dyn_info_t table;
    if (find_search_table(cfi->process, address, &table) &&
        UNW_OBJ(dwarf_search_unwind_table)(space, address, &table, procedure, need_unwind_info,
                                           cfi) == 0)
        return 0;
    /* On UNW_ENOINFO libunwind would guess, and not say that it had. */
    cfi->not_covered = true;
    return -UNW_EINVAL;
}

static int find_no_dynamic_info(unw_addr_space_t space, unw_word_t *list, void *argument)
{
    (void)space;
    (void)list;
    (void)argument;
    return -UNW_ENOINFO;
}

static int access_memory(unw_addr_space_t space, unw_word_t address, unw_word_t *value, int write,
                         void *argument)
{
    (void)space;
    struct memory_cfi *cfi = argument;
    if (write || !cfi->reads_left)
        return -UNW_EINVAL;
    cfi->reads_left--;
    if (cfi->is_trial && step_rules_mark_word(address, value))
        return 0;
    cfi->has_left_trial = true;
    return page_cache_read_word(cfi->process->memory, address, value) ? 0 : -UNW_EINVAL;
}

static int access_register(unw_addr_space_t space, unw_regnum_t number, unw_word_t *value,
                           int write, void *argument)
{
    (void)space;
    const struct memory_cfi *cfi = argument;
    if (write || !registers_can_unwind_by(cfi->frame, (uint64_t)number))
        return -UNW_EBADREG;
    *value = number == arch.pc ? cfi->instruction : cfi->frame->values[number];
    return 0;
}

static int access_no_float(unw_addr_space_t space, unw_regnum_t number, unw_fpreg_t *value,
                           int write, void *argument)
{
    (void)space;
    (void)number;
    (void)value;
    (void)write;
    (void)argument;
    return -UNW_EBADREG;
}

struct memory_cfi *memory_cfi_create(struct process *process)
{
    unw_accessors_t accessors = _UPT_accessors;
    accessors.find_proc_info = find_procedure;
    accessors.get_dyn_info_list_addr = find_no_dynamic_info;
    accessors.access_mem = access_memory;
    accessors.access_reg = access_register;
    accessors.access_fpreg = access_no_float;
    accessors.resume = NULL;
    accessors.get_proc_name = NULL;

    struct memory_cfi *cfi = alloc_zeroed(1, sizeof *cfi);
    cfi->process = process;
    cfi->space = alloc_check(unw_create_addr_space(&accessors, 0));
    unw_set_caching_policy(cfi->space, UNW_CACHE_GLOBAL);
    return cfi;
}

void memory_cfi_destroy(struct memory_cfi *cfi)
{
    if (!cfi)
        return;
    unw_destroy_addr_space(cfi->space);
    address_table_deinit(&cfi->learnt);
    arena_deinit(&cfi->arena);
    free(cfi);
}

uint64_t memory_cfi_function_start(struct memory_cfi *cfi, uint64_t instruction)
{
    cfi->reads_left = READS_PER_STEP_MAX;
    unw_proc_info_t procedure = {0};
    return find_procedure(cfi->space, instruction, &procedure, false, cfi) ? 0 : procedure.start_ip;
}

bool memory_cfi_find_function(struct process *process, uint64_t instruction, uint64_t *start,
                              uint64_t *end)
{
    struct memory_cfi *cfi = memory_cfi_create(process);
    cfi->reads_left = READS_PER_STEP_MAX;
    unw_proc_info_t procedure = {0};
    bool is_found = find_procedure(cfi->space, instruction, &procedure, false, cfi) == 0;
    memory_cfi_destroy(cfi);
    *start = procedure.start_ip;
    *end = procedure.end_ip;
    return is_found;
}

static bool was_saved(unw_cursor_t *cursor, int number)
{
    unw_save_loc_t location;
    return unw_get_save_loc(cursor, number, &location) == 0 && location.type == UNW_SLT_MEMORY;
}

static void read_caller(unw_cursor_t *cursor, const struct registers *frame,
                        struct registers *caller)
{
    caller->known = caller->assumed = 0;
    uint64_t wanted = arch.preserved | arch.scratch | REGISTER_BIT(arch.pc) | REGISTER_BIT(arch.sp);
    for (; wanted; wanted &= wanted - 1) {
        int number = __builtin_ctzll(wanted);
        unw_word_t value;
        if (unw_get_reg(cursor, number == arch.pc ? UNW_REG_IP : number, &value) != 0)
            continue;
        bool matters = frame->assumed & ~arch.scratch & REGISTER_BIT(number);
        step_rules_set(frame, caller, number, value, matters && was_saved(cursor, number));
    }
}

/* libunwind also ends a stack at a saved return address of zero, which is a smashed one. */
static bool has_no_return_address(unw_cursor_t *cursor)
{
    unw_save_loc_t location;
    return unw_get_save_loc(cursor, UNW_REG_IP, &location) != 0 || location.type == UNW_SLT_NONE;
}

/*
 * Each step starts a new cursor. libunwind caches rules by address alone, so a cursor that ran on
 * would confuse a function's first byte with a return address at the end of the one before.
 */
static enum step_result step_by_libunwind(struct memory_cfi *cfi, uint64_t instruction,
                                          const struct registers *frame, struct registers *caller)
{
    if (cfi->lookups == LOOKUPS_BEFORE_GROWING) {
        cfi->lookups++;
        unw_set_cache_size(cfi->space, RULE_CACHE_SIZE, 0);
    }
    cfi->frame = frame;
    cfi->instruction = instruction;
    cfi->reads_left = READS_PER_STEP_MAX;
    cfi->not_covered = false;

    unw_cursor_t cursor;
    int result = unw_init_remote(&cursor, cfi->space, cfi);
    if (result == 0)
        result = unw_step(&cursor);
    /* On arm64, libunwind takes the link register after any failure, and then forgets that. */
    if (result < 0 || cfi->not_covered || (result > 0 && has_no_return_address(&cursor)))
        return cfi->not_covered ? STEP_NOT_COVERED : STEP_FAILED;
    if (result == 0 && has_no_return_address(&cursor))
        return STEP_OUTERMOST;
    read_caller(&cursor, frame, caller);
    return STEP_FOUND_CALLER;
}

/* libunwind has just cached the rules, so a trial that reads real memory runs an expression. */
static void learn(struct memory_cfi *cfi, uint64_t instruction)
{
    struct learnt *learnt = arena_alloc(&cfi->arena, sizeof *learnt);
    struct registers frame, caller = {0};
    step_rules_mark_registers(&frame);
    cfi->is_trial = true;
    cfi->has_left_trial = false;
    learnt->is_usual = step_by_libunwind(cfi, instruction, &frame, &caller) == STEP_FOUND_CALLER &&
                       !cfi->has_left_trial && step_rules_learn(&learnt->rules, &caller);
    cfi->is_trial = false;
    address_table_put(&cfi->learnt, instruction, learnt);
}

enum step_result memory_cfi_step(struct memory_cfi *cfi, uint64_t instruction,
                                 const struct registers *frame, struct registers *caller)
{
    const struct learnt *learnt = address_table_get(&cfi->learnt, instruction);
    if (learnt && learnt->is_usual &&
        step_rules_apply(&learnt->rules, cfi->process->memory, frame, caller))
        return STEP_FOUND_CALLER;
    size_t lookups = cfi->lookups;
    enum step_result result = step_by_libunwind(cfi, instruction, frame, caller);
    bool is_repeat = ++cfi->steps > STEPS_BEFORE_LEARNING && cfi->lookups == lookups;
    if (result == STEP_FOUND_CALLER && is_repeat && !learnt && cfi->learnt.count < LEARNT_MAX)
        learn(cfi, instruction);
    return result;
}
