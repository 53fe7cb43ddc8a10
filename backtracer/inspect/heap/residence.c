/*
 * The kernel says how much of each mapping is resident. It also merges neighbouring mappings, so
 * one may hold a stack, a block from malloc and an interpreter's arena. Its pages then decide.
 */
#include "backtracer/inspect/heap/residence.h"

#include <string.h>

#include "backtracer/arch/arch.h"
#include "backtracer/base/alloc.h"
#include "backtracer/inspect/heap/recorded/recorded.h"
#include "backtracer/target/procfs.h"

enum {
    EXACT_WITHIN = 100 /* one part in so many */
};

/* Of mappings that have several uses. A reservation of terabytes would take minutes. */
#define PAGES_READ_MAX (UINT64_C(64) << 30)

struct labelled_range {
    uint64_t start, end;
    enum residence_part part;
};

struct account {
    struct process *process;
    struct labelled_range *ranges; /* of whole pages, by start. The earlier wins an overlap */
    size_t range_count, range_capacity;
    size_t next_range;
    int page_states;
    uint64_t pages_read;
    struct heap_residence found;
};

static void label(struct account *account, uint64_t start, uint64_t end, enum residence_part part)
{
    uint64_t page = (uint64_t)getpagesize();
    account->ranges = alloc_grow(account->ranges, &account->range_capacity,
                                 account->range_count + 1, sizeof *account->ranges);
    account->ranges[account->range_count++] =
        (struct labelled_range){start - start % page, roundup(end, page), part};
}

static void label_each(struct account *account, const struct heap_range *ranges, size_t count,
                       enum residence_part part)
{
    for (size_t i = 0; i < count; i++)
        label(account, ranges[i].start, ranges[i].end, part);
}

/* libc puts a thread's control block at the top of its stack. A fiber's stack is the program's. */
static void label_stack(struct account *account, const struct thread *thread)
{
    const struct memory_map *map = &account->process->map;
    const struct mapping *stack = memory_map_find(map, thread->registers.values[arch.sp]);
    if (stack && stack != map->mappings && !stack[-1].readable && stack[-1].end == stack->start &&
        stack == memory_map_find(map, thread->thread_pointer))
        label(account, stack->start, thread->thread_pointer + 1, RESIDENCE_STACKS);
}

static int compare_ranges(const void *left, const void *right)
{
    const struct labelled_range *one = left, *other = right;
    return one->start != other->start ? COMPARE(one->start, other->start)
                                      : COMPARE(one->part, other->part);
}

static void label_all(struct account *account, const struct heap *heap)
{
    for (size_t i = 0; i < heap->segment_count; i++)
        label(account, heap->segments[i].start, heap->segments[i].end, RESIDENCE_HEAP);
    const struct recorded_heap *recorded = heap->recorded;
    if (recorded) {
        label_each(account, recorded->allocator_memory, recorded->allocator_memory_count,
                   RESIDENCE_HEAP);
        label_each(account, recorded->tables, recorded->table_count, RESIDENCE_RECORDS);
    }
    const struct threads *threads = &heap->inspection->snapshot->threads;
    for (size_t i = 0; i < threads->count; i++)
        label_stack(account, &threads->all[i]);
    for (size_t i = 0; i < heap->ended_thread_count; i++) {
        struct span stack = heap->ended_threads[i].stack;
        label(account, stack.address, stack.address + stack.size, RESIDENCE_STACKS);
    }
    for (size_t i = 0; i < account->process->image_count; i++) {
        const struct image *image = account->process->images[i];
        label(account, image->start, image->end, RESIDENCE_IMAGES);
    }
    label(account, UINT64_MAX / 2, UINT64_MAX / 2, RESIDENCE_ANONYMOUS); /* ends every search */
    qsort(account->ranges, account->range_count, sizeof *account->ranges, compare_ranges);
}

/* Shared memory that has no file is listed as a deleted one. */
static enum residence_part part_of_mapping(const struct mapping *mapping)
{
    if (mapping && mapping->shared &&
        (mapping->deleted || !mapping->inode ||
         strncmp(mapping->path, "/dev/shm/", strlen("/dev/shm/")) == 0))
        return RESIDENCE_SHARED;
    if (mapping && mapping->inode)
        return RESIDENCE_FILES;
    return mapping && strcmp(mapping->path, "[stack]") == 0 ? RESIDENCE_STACKS
                                                            : RESIDENCE_ANONYMOUS;
}

/* The run of one use that starts at `at`. Calls must ascend. */
static struct labelled_range run_from(struct account *account, uint64_t at, uint64_t limit)
{
    while (account->next_range + 1 < account->range_count &&
           account->ranges[account->next_range].end <= at)
        account->next_range++;
    const struct labelled_range *next = &account->ranges[account->next_range];
    if (next->start <= at && at < next->end)
        return (struct labelled_range){at, MIN(next->end, limit), next->part};
    return (struct labelled_range){at, next->start > at ? MIN(next->start, limit) : limit,
                                   part_of_mapping(memory_map_find(&account->process->map, at))};
}

static uint64_t sum_of(const uint64_t *weights)
{
    uint64_t sum = 0;
    for (size_t part = 0; part < RESIDENCE_PART_COUNT; part++)
        sum += weights[part];
    return sum;
}

static bool adds_up_to(const uint64_t *weights, uint64_t resident)
{
    uint64_t sum = sum_of(weights);
    return MAX(sum, resident) - MIN(sum, resident) <= resident / EXACT_WITHIN;
}

static void share_out(struct heap_residence *found, uint64_t resident, const uint64_t *weights)
{
    uint64_t weight_left = sum_of(weights);
    for (size_t part = 0; part < RESIDENCE_PART_COUNT && weight_left; part++) {
        uint64_t share = (uint64_t)((unsigned __int128)resident * weights[part] / weight_left);
        found->parts[part] += (int64_t)share;
        resident -= share;
        weight_left -= weights[part];
    }
}

static void count_mapping(void *argument, const struct mapping_usage *usage)
{
    struct account *account = argument;
    account->found.swapped += (int64_t)usage->swapped;
    uint64_t start = usage->span.address, end = start + usage->span.size;
    if (!usage->resident)
        return;
    struct labelled_range run = run_from(account, start, end);
    if (run.end == end) {
        account->found.parts[run.part] += (int64_t)usage->resident;
        return;
    }
    enum residence_part first_part = run.part;
    uint64_t extents[RESIDENCE_PART_COUNT] = {0}, present[RESIDENCE_PART_COUNT] = {0},
             own[RESIDENCE_PART_COUNT] = {0};
    bool reads_pages = usage->span.size <= PAGES_READ_MAX - account->pages_read;
    account->pages_read += reads_pages ? usage->span.size : 0;
    for (; run.start < end; run = run_from(account, run.end, end)) {
        struct page_counts counts = {0};
        reads_pages =
            reads_pages && procfs_count_pages(account->page_states, run.start, run.end, &counts);
        extents[run.part] += run.end - run.start;
        present[run.part] += counts.present;
        own[run.part] += counts.own;
    }
    const uint64_t *weights = adds_up_to(own, usage->resident) ? own
                              : reads_pages && sum_of(present) ? present
                                                               : extents;
    bool has_one_use = extents[first_part] == usage->span.size;
    account->found.is_estimated |= !has_one_use && !adds_up_to(weights, usage->resident);
    share_out(&account->found, usage->resident, weights);
}

static void count_core(struct account *account)
{
    struct target *target = account->process->target;
    const struct memory_map *map = &account->process->map;
    account->found.is_of_core = true;
    for (const struct mapping *mapping = map->mappings; mapping < map->mappings + map->count;
         mapping++) {
        for (uint64_t at = mapping->start; at < mapping->end;) {
            uint64_t end = target->ops->find_data(target, &at, mapping->end);
            while (at < end) {
                struct labelled_range run = run_from(account, at, end);
                account->found.parts[run.part] += (int64_t)(run.end - at);
                at = run.end;
            }
        }
    }
}

static void account_deinit(struct account *account)
{
    close_fd_at(&account->page_states);
    free(account->ranges);
}

struct heap_residence *residence_find(const struct heap *heap)
{
    struct process *process = heap->inspection->process;
    CLEANUP(account_deinit)
    struct account account = {process, .page_states = procfs_open_page_states(process->target)};
    label_all(&account, heap);
    if (process->target->is_core)
        count_core(&account);
    else if (procfs_visit_usage(process->target, count_mapping, &account) != 0)
        return NULL;
    struct heap_residence *found = arena_alloc(&heap->inspection->report->arena, sizeof *found);
    *found = account.found;
    for (size_t part = 0; part < RESIDENCE_PART_COUNT; part++)
        found->resident += found->parts[part];
    return found->resident ? found : NULL;
}
