#include "backtracer/output/memory_files/plan.h"

#include <limits.h>
#include <link.h>
#include <string.h>

#include "backtracer/arch/arch.h"
#include "backtracer/target/memory/tls.h"

enum {
    RED_ZONE = 128,
    STACK_MAX = 16 << 20,
    STACKS_MAX = 64 << 20,
    STACK_LEAST = 32 << 10, /* for each thread, on top of that */
    UNKNOWN_STACK_REACH = 16 << 10,
    OVERSHOOT_MAX = 1 << 20, /* how far an overflow may have taken sp past its stack */
    CODE_REACH = 256,
    LOADER_RECORD_SIZE = 1280, /* with the private fields, where libthread_db finds thread-locals */
    NAMESPACES_MAX = 16,
    THREAD_LOCALS_MAX = 1 << 20,
    TLS_ENTRY_SIZE = 16,
    EVIDENCE_PAGES_MAX = 1024,
};

void plan_deinit(struct plan *plan)
{
    spans_deinit(&plan->excluded);
    spans_deinit(&plan->kept);
    spans_deinit(&plan->zeros);
    spans_deinit(&plan->stacks);
}

bool plan_may_keep(const struct plan *plan, const struct mapping *mapping)
{
    return mapping && mapping->readable && !spans_hold(&plan->excluded, mapping->start);
}

bool plan_keep(struct plan *plan, uint64_t address, uint64_t size)
{
    const struct memory_map *map = &plan->process->map;
    uint64_t end = address + MIN(size, UINT64_MAX - address);
    for (size_t i = memory_map_search(map, address); i < map->count && map->mappings[i].start < end;
         i++) {
        const struct mapping *mapping = &map->mappings[i];
        if (!plan_may_keep(plan, mapping))
            continue;
        uint64_t start = MAX(address, mapping->start);
        uint64_t wanted = MIN(end, mapping->end) - start, given = MIN(wanted, plan->left);
        spans_add(&plan->kept, start, start + given);
        plan->left -= given;
        if (given < wanted)
            return false;
    }
    return true;
}

static bool keep_pages(struct plan *plan, uint64_t start, uint64_t end)
{
    start -= start % CACHE_PAGE_SIZE;
    return plan_keep(plan, start, roundup(end - start, CACHE_PAGE_SIZE));
}

/* Its headers and its build ID say which file it is. The vDSO has no file. */
static void keep_identity(struct plan *plan, const struct image *image)
{
    bool is_vdso = image->start == plan->process->target->vdso;
    const struct mapping *mapping = memory_map_find(&plan->process->map, image->start);
    keep_pages(plan, image->start, is_vdso && mapping ? mapping->end : image->start + 1);
    for (size_t i = 0; i < image->header.e_phnum; i++) {
        const Elf64_Phdr *segment = &image->segments[i];
        uint64_t start = image->bias + segment->p_vaddr;
        if (segment->p_type == PT_NOTE || segment->p_type == PT_DYNAMIC ||
            segment->p_type == PT_INTERP)
            plan_keep(plan, start, MIN(segment->p_memsz, CACHE_PAGE_SIZE));
    }
}

/* Debuggers find the libraries by the loader's lists alone. */
static void keep_loader_lists(struct plan *plan)
{
    struct page_cache *memory = plan->process->memory;
    const struct image *program = process_program(plan->process);
    uint64_t address = program ? image_dynamic_value(program, memory, DT_DEBUG) : 0;
    struct r_debug debug;
    for (int i = 0;
         i < NAMESPACES_MAX && address && page_cache_read(memory, address, &debug, sizeof debug);
         i++) {
        plan_keep(plan, address, sizeof debug + sizeof address);
        struct link_map entry = {.l_next = debug.r_map};
        for (size_t j = 0; j < PROCESS_IMAGES_MAX && entry.l_next; j++) {
            uint64_t record = (uintptr_t)entry.l_next;
            char name[PATH_MAX];
            if (!page_cache_read(memory, record, &entry, sizeof entry))
                break;
            plan_keep(plan, record, LOADER_RECORD_SIZE);
            /* lldb reads a string in blocks, and gives up if the first is cut short. */
            if (page_cache_read_string(memory, (uintptr_t)entry.l_name, name, sizeof name))
                plan_keep(plan, (uintptr_t)entry.l_name, strlen(name) + CODE_REACH);
        }
        if (debug.r_version < 2 || !page_cache_read_word(memory, address + sizeof debug, &address))
            return;
    }
}

/* A fiber's or a goroutine's stack lies in a heap, and nothing says where it ends. */
static struct span stack_at(const struct plan *plan, uint64_t sp, const struct thread *thread)
{
    const struct memory_map *map = &plan->process->map;
    size_t index = memory_map_search(map, sp);
    while (index < map->count && !map->mappings[index].readable)
        index++;
    if (index == map->count || less_or_zero(map->mappings[index].start, sp) > OVERSHOOT_MAX)
        return (struct span){0};
    const struct mapping *mapping = &map->mappings[index];
    uint64_t start = MAX(less_or_zero(sp, RED_ZONE), mapping->start);
    uint64_t end = MIN(mapping->end, start + UNKNOWN_STACK_REACH);
    if (strcmp(mapping->path, "[stack]") == 0)
        end = mapping->end;
    else if (thread->thread_pointer > start && thread->thread_pointer < mapping->end &&
             mapping > map->mappings && !mapping[-1].readable)
        end = thread->thread_pointer;
    return (struct span){start, end - start};
}

/* A thread's frames may lie on several stacks, such as one for signals. */
static void find_stacks(struct plan *plan, const struct excerpt_thread *listed, struct spans *found)
{
    const struct memory_map *map = &plan->process->map;
    struct span last = stack_at(plan, listed->registers.values[arch.sp], listed->thread);
    spans_add(found, last.address, span_end(last));
    for (size_t i = 0; i < listed->stack->count; i++) {
        struct registers frame = machine_stack_registers(listed->stack, i);
        if (!registers_has(&frame, arch.sp)) {
            /* Those of a deep recursion were not kept. */
            const struct mapping *mapping = memory_map_find(map, last.address);
            spans_add(found, last.address, mapping ? mapping->end : 0);
            break;
        }
        const struct mapping *code = memory_map_find(map, frame.values[arch.pc]);
        if (code && code->executable && (!code->inode || code->deleted))
            plan_keep(plan, less_or_zero(frame.values[arch.pc], CODE_REACH / 2), CODE_REACH);
        struct span next = stack_at(plan, frame.values[arch.sp], listed->thread);
        bool is_same = next.address - last.address < STACK_MAX &&
                       memory_map_find(map, next.address) == memory_map_find(map, last.address) &&
                       i && !machine_stack_at(listed->stack, i - 1)->is_signal_return;
        spans_add(found, is_same ? last.address : next.address, span_end(next));
        last = next;
    }
}

static void keep_stacks(struct plan *plan)
{
    struct excerpt *excerpt = plan->excerpt;
    uint64_t left = MIN(plan->left / 4 * 3, STACKS_MAX + excerpt->thread_count * STACK_LEAST);
    for (size_t i = 0; i < excerpt->thread_count; i++) {
        CLEANUP(spans_deinit) struct spans found = {0};
        find_stacks(plan, &excerpt->threads[i], &found);
        size_t later = excerpt->thread_count - i - 1;
        uint64_t share = MAX(left / (later + 1), less_or_zero(left, later * STACK_LEAST) / 2);
        share = MIN(share, STACK_MAX);
        for (size_t j = 0; j < found.count; j++) {
            uint64_t start = found.all[j].address, size = MIN(found.all[j].size, share);
            excerpt->lacks_stack |=
                !keep_pages(plan, start, start + size) || size < found.all[j].size;
            spans_add(&plan->stacks, start, start + size);
            share -= size;
            left -= size;
        }
        if (!i)
            plan->crashed_stack_count = plan->stacks.count;
    }
}

static void keep_thread_record(void *plan, int32_t tid, uint64_t thread_pointer)
{
    (void)tid;
    struct span record = tls_control_block(thread_pointer);
    plan_keep(plan, record.address, record.size);
}

static void keep_thread_locals(struct plan *plan, const struct image *libc, uint64_t pointer)
{
    struct process *process = plan->process;
    struct span near = tls_static_span(process->memory, pointer);
    plan_keep(plan, near.address, near.size);
    keep_thread_record(plan, 0, pointer);
    uint64_t table, length;
    if (page_cache_read_word(process->memory, pointer + arch.tls_table_offset, &table) &&
        page_cache_read_word(process->memory, table - TLS_ENTRY_SIZE, &length))
        plan_keep(plan, table - TLS_ENTRY_SIZE,
                  (MIN(length, TLS_MODULES_MAX) + 2) * TLS_ENTRY_SIZE);
    for (size_t i = 0; i < process->image_count; i++) {
        const struct image *image = process->images[i];
        const Elf64_Phdr *segment = image_segment(image, PT_TLS);
        if (!segment || (!libc && !image->is_program))
            continue;
        uint64_t block = image->is_program
                             ? tls_program_block(image, pointer)
                             : tls_library_block(libc, process->memory, image, pointer);
        if (block)
            plan_keep(plan, block, MIN(segment->p_memsz, THREAD_LOCALS_MAX));
    }
}

static void keep_all_thread_locals(struct plan *plan)
{
    const struct image *libc = process_libc(plan->process);
    /* gdb follows libc's list of threads, which also has those that wait to be joined. */
    if (libc)
        tls_list_threads(libc, plan->process->memory, keep_thread_record, plan);
    uint64_t floor = less_or_zero(plan->left, STACKS_MAX);
    for (size_t i = 0; i < plan->excerpt->thread_count && plan->left > floor; i++) {
        uint64_t pointer = plan->excerpt->threads[i].thread->thread_pointer;
        if (pointer && (!i || !deadline_passed(plan->deadline)))
            keep_thread_locals(plan, libc, pointer);
    }
}

/* What the report was made from, such as an exception or a script's frames, for `inquest core`. */
static void keep_evidence(struct plan *plan)
{
    CLEANUP(spans_deinit) struct spans wanted = {0};
    for (size_t i = 0, added = 0; i < plan->process->read_page_count && added < EVIDENCE_PAGES_MAX;
         i++) {
        uint64_t page = plan->process->read_pages[i];
        CLEANUP(spans_deinit) struct spans missing = {0};
        spans_add_missing(&missing, &plan->kept, page, page + CACHE_PAGE_SIZE);
        if (missing.count) {
            spans_add(&wanted, page, page + CACHE_PAGE_SIZE);
            added++;
        }
    }
    for (size_t i = 0; i < wanted.count; i++)
        keep_pages(plan, wanted.all[i].address, span_end(wanted.all[i]));
}

bool plan_make(struct plan *plan)
{
    const struct core_facts *facts = &plan->excerpt->facts;
    plan->process->logs_reads = false;
    for (size_t i = 0; i < facts->excluded_count; i++)
        spans_add(&plan->excluded, facts->excluded[i].address, span_end(facts->excluded[i]));
    spans_merge(&plan->excluded);

    process_find_all_images(plan->process);
    for (size_t i = 0; i < plan->process->image_count; i++) {
        if (!plan->process->images[i]->original)
            keep_identity(plan, plan->process->images[i]);
    }
    keep_loader_lists(plan);
    if (plan->left < STACK_LEAST)
        return false;
    keep_stacks(plan);
    plan_globals(plan);
    keep_all_thread_locals(plan);
    spans_merge(&plan->kept);
    spans_merge(&plan->zeros);
    plan_pointees(plan);
    spans_merge(&plan->kept);
    keep_evidence(plan);
    spans_merge(&plan->kept);
    return true;
}
