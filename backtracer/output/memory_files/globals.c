/*
 * Plans the images' writable segments. A long run of zeros costs nothing. Where the rest is too
 * much, each mapping keeps its two ends first, since that is where the neighbours of a huge array
 * lie.
 */
#include "backtracer/output/memory_files/plan.h"

#include <string.h>

#include "backtracer/base/alloc.h"
#include "backtracer/target/allocations/recording.h"
#include "backtracer/target/procfs.h"

enum {
    GLOBALS_MAX = 8 << 20,
    END_SIZE = 128 << 10,
    ZERO_RUN_LEAST = 32 << 10,
    STEP_SIZE = 256 << 10,
};

struct scan {
    struct plan *plan;
    int page_states;
    uint64_t left;
    uint8_t *bytes; /* STEP_SIZE of them */
    struct spans zeros;
};

static void keep(struct scan *scan, uint64_t start, uint64_t size)
{
    uint64_t given = MIN(size, scan->left);
    scan->left -= given;
    scan->plan->excerpt->lacks_globals |= !plan_keep(scan->plan, start, given) || given < size;
}

static bool is_zero(const uint8_t *bytes, size_t size)
{
    return !bytes[0] && memcmp(bytes, bytes + 1, size - 1) == 0;
}

/* Pages that were never used are not read: a .bss may be larger than the machine's memory. */
static void scan_step(struct scan *scan, uint64_t start, size_t size)
{
    size_t page = (size_t)getpagesize(), count = size / page;
    bool is_used[STEP_SIZE / CACHE_PAGE_SIZE];
    if (!core_facts_pages_in_use(scan->page_states, start, count, is_used))
        memset(is_used, true, sizeof is_used);
    bool is_read = scan->left && memchr(is_used, true, count) &&
                   target_read(scan->plan->process->target, start, scan->bytes, size);
    for (size_t i = 0; i < count; i++) {
        if (!is_used[i] || (is_read && is_zero(scan->bytes + i * page, page)))
            spans_add(&scan->zeros, start + i * page, start + (i + 1) * page);
        else
            keep(scan, start + i * page, page);
    }
}

static void take(struct scan *scan, const struct mapping *mapping, uint64_t start, uint64_t end)
{
    if (mapping->inode) {
        keep(scan, start, end - start);
        return;
    }
    for (; start < end && !deadline_passed(scan->plan->deadline); start += STEP_SIZE)
        scan_step(scan, start, MIN(end - start, STEP_SIZE));
    scan->plan->excerpt->lacks_globals |= start < end;
}

static void take_segment(struct scan *scan, uint64_t start, uint64_t end, bool takes_ends)
{
    const struct memory_map *map = &scan->plan->process->map;
    for (size_t i = memory_map_search(map, start); i < map->count && map->mappings[i].start < end;
         i++) {
        const struct mapping *mapping = &map->mappings[i];
        if (!plan_may_keep(scan->plan, mapping))
            continue;
        uint64_t low = MAX(start, mapping->start), high = MIN(end, mapping->end);
        uint64_t head_end = MIN(high, low + END_SIZE);
        uint64_t tail = MAX(head_end, less_or_zero(high, END_SIZE));
        if (takes_ends) {
            take(scan, mapping, low, head_end);
            take(scan, mapping, tail, high);
        } else {
            take(scan, mapping, head_end, tail);
        }
    }
}

static void take_image(struct scan *scan, const struct image *image, bool takes_ends)
{
    uint64_t page = (uint64_t)getpagesize();
    for (size_t i = 0; i < image->header.e_phnum; i++) {
        const Elf64_Phdr *segment = &image->segments[i];
        if (segment->p_type != PT_LOAD || !(segment->p_flags & PF_W))
            continue;
        uint64_t address = image->bias + segment->p_vaddr;
        uint64_t start = address - address % page, end = roundup(address + segment->p_memsz, page);
        spans_add(&scan->plan->excerpt->globals, start, end);
        take_segment(scan, start, end, takes_ends);
    }
}

void plan_globals(struct plan *plan)
{
    struct process *process = plan->process;
    AUTO_CLOSE int page_states = procfs_open_page_states(process->target);
    AUTO_FREE uint8_t *bytes = alloc_zeroed(STEP_SIZE, 1);
    struct scan scan = {plan, page_states, MIN(GLOBALS_MAX, plan->left / 4 * 3), bytes};
    const struct image *program = process_program(process);
    for (int takes_ends = true; takes_ends >= false; takes_ends--) {
        if (program)
            take_image(&scan, program, takes_ends);
        for (size_t i = 0; i < process->image_count; i++) {
            /* The recorder's variables are large tables, which tell a debugger nothing. */
            if (process->images[i] != program && !recording_is_in(process->images[i]))
                take_image(&scan, process->images[i], takes_ends);
        }
    }
    spans_merge(&plan->excerpt->globals);
    spans_merge(&scan.zeros);
    for (size_t i = 0; i < scan.zeros.count; i++) {
        struct span run = scan.zeros.all[i];
        if (run.size < ZERO_RUN_LEAST && run.size <= scan.left)
            keep(&scan, run.address, run.size);
        else
            spans_add(&plan->zeros, run.address, span_end(run));
    }
    spans_deinit(&scan.zeros);
}
