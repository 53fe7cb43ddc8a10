#include "backtracer/inspect/heap/sites/sites.h"

#include <string.h>

#include "backtracer/base/alloc.h"
#include "backtracer/base/byte_table.h"
#include "backtracer/report/heap/allocation_site.h"

enum {
    GROUP_FRAMES_MAX = 12,
};

static void free_frames(struct stack *stack)
{
    free(stack->frames);
}

/* What a signal interrupted has made no call, so its address is not one past it. */
static struct site *site_after(const struct report *report, const struct site *callee,
                               uint64_t address)
{
    return report_find_site(report, address,
                            callee && callee->is_signal_return ? SITE_PC : SITE_RETURN);
}

/* The process is stopped, and nearly every address has been seen before. */
static void list_stack(struct inspection *inspection, const struct allocation_stack *recorded,
                       struct stack *scratch)
{
    struct site *callee = NULL;
    for (uint32_t i = 0; i < recorded->count; i++) {
        struct site *site = site_after(inspection->report, callee, recorded->addresses[i]);
        if (!site) {
            scratch->count = 0;
            if (callee)
                stack_push(scratch, callee, TRUST_CFI);
            sites_push_captured(inspection, scratch, recorded->addresses[i]);
            site = scratch->frames[scratch->count - 1].site;
        }
        callee = site;
    }
}

void heap_sites_list(struct heap *heap)
{
    const struct recorded_heap *recorded = heap->recorded;
    if (!heap->was_read || !recorded || (heap->may_try_again && heap->looks_damaged))
        return;
    struct heap_sites *sites = arena_alloc(&heap->arena, sizeof *sites);
    sites->site_numbers = arena_alloc(&heap->arena, recorded->stack_count * sizeof(uint32_t));
    sites->stack_totals =
        arena_alloc(&heap->arena, recorded->stack_count * sizeof *sites->stack_totals);
    for (uint32_t object = 0; object < heap->object_count; object++)
        sites->stack_totals[recorded_stack_of(heap, object)].objects = 1;
    CLEANUP(free_frames) struct stack scratch = {0};
    for (size_t number = 0; number < recorded->stack_count; number++) {
        if (sites->stack_totals[number].objects)
            list_stack(heap->inspection, &recorded->stacks[number], &scratch);
        sites->stack_totals[number].objects = 0;
    }
    heap->sites = sites;
}

static bool are_same_text(const char *one, const char *other)
{
    return one == other || (one && other && strcmp(one, other) == 0);
}

static void drop_innermost(struct stack *stack, size_t count)
{
    stack->count -= count;
    if (count)
        memmove(stack->frames, stack->frames + count, stack->count * sizeof *stack->frames);
}

/* With its inlined calls, and without the frames before its site. Returns where that ends. */
static size_t fill_from_site(const struct heap *heap, uint32_t number, struct stack *stack)
{
    const struct allocation_stack *recorded = &heap->recorded->stacks[number];
    stack->count = 0;
    struct site *site = NULL;
    for (uint32_t i = 0; i < recorded->count; i++) {
        site = site_after(heap->inspection->report, site, recorded->addresses[i]);
        if (!site)
            break;
        stack_push(stack, site, TRUST_CFI);
    }
    stack_expand(stack, &(size_t){SIZE_MAX});
    struct allocation_site found = allocation_site_in(stack);
    for (size_t i = found.end ? found.end - 1 : 0; i < stack->count; i++) {
        if (are_same_text(frame_call(&stack->frames[i])->function, "main"))
            stack->count = i + 1; /* the rest is the same for all */
    }
    drop_innermost(stack, found.first);
    return found.end - found.first;
}

void heap_sites_fill_stack(const struct heap *heap, uint32_t number, size_t limit,
                           struct stack *stack)
{
    size_t end = fill_from_site(heap, number, stack);
    stack->count = MIN(stack->count, MAX(limit, end));
}

/* The report's copy of the first frames, or NULL if there are none. */
static struct stack *keep_stack(struct report *report, const struct stack *stack, size_t limit)
{
    size_t count = MIN(stack->count, limit);
    if (!count)
        return NULL;
    struct stack *kept = report_add_allocation_stack(report);
    stack_reserve(kept, count);
    memcpy(kept->frames, stack->frames, count * sizeof *kept->frames);
    kept->count = count;
    /* Or the symbols stage would put back the inlined calls that were left out. */
    struct frame *first = kept->frames;
    if (!first->inlined && first->site->call_count > 1) {
        struct site *site = arena_alloc(&report->arena, sizeof *site);
        *site = *first->site;
        site->calls = frame_call(first);
        site->call_count = 1;
        first->site = site;
    }
    return kept;
}

struct stack *heap_sites_stack_of(const struct heap *heap, uint32_t object, size_t limit)
{
    CLEANUP(free_frames) struct stack stack = {0};
    heap_sites_fill_stack(heap, recorded_stack_of(heap, object), limit, &stack);
    return keep_stack(heap->inspection->report, &stack, SIZE_MAX);
}

/* A position in the source, so that the copies of an inlined call or an unrolled loop are one. */
static void add_place(struct buffer *key, const struct frame *frame)
{
    const struct source_call *call = frame_call(frame);
    const struct site *site = frame->site;
    if (call->function && !call->is_name_guessed) {
        buffer_add(key, call->function);
        buffer_add(key, " ");
    }
    if (call->file && call->line) {
        buffer_add(key, basename(call->file));
        buffer_add_number(key, ":", call->line, 10);
        buffer_add_number(key, ":", call->column, 10);
    } else if (site->image) {
        buffer_add(key, basename(site->image->path));
        buffer_add_number(key, "+0x", site->offset, 16);
    } else if (site->verdict.is_shown) {
        buffer_add_number(key, "0x", site->address, 16);
    }
}

static bool are_at_one_place(const struct frame *one, const struct frame *other)
{
    if (one->site == other->site && one->depth == other->depth)
        return true;
    const struct source_call *first = frame_call(one), *second = frame_call(other);
    return first->line && first->line == second->line && first->column == second->column &&
           are_same_text(first->function, second->function) &&
           are_same_text(first->file, second->file);
}

/* A group's stack has only the callers that all its objects have. */
static void keep_common(struct stack *common, const struct stack *other, size_t site_end)
{
    size_t count = site_end;
    while (count < MIN(common->count, other->count) &&
           are_at_one_place(&common->frames[count], &other->frames[count]))
        count++;
    common->count = MIN(common->count, count);
}

struct grouping {
    const struct heap *heap;
    struct byte_table numbers; /* by key */
    struct heap_site *all;
    size_t count, capacity;
    struct stack stack;
    struct buffer key;
};

static void grouping_deinit(struct grouping *grouping)
{
    byte_table_deinit(&grouping->numbers);
    free(grouping->all);
    free_frames(&grouping->stack);
    buffer_deinit(&grouping->key);
}

static struct heap_site new_site(struct grouping *grouping, const char *type)
{
    struct report *report = grouping->heap->inspection->report;
    struct heap_site site = {arena_string(&report->arena, buffer_text(&grouping->key)),
                             arena_string(&report->arena, type)};
    site.allocated_at = keep_stack(report, &grouping->stack, GROUP_FRAMES_MAX);
    return site;
}

/* By the frames of `grouping->stack` before `site_end`. */
static uint32_t add_to_group(struct grouping *grouping, const struct stack_total *total,
                             size_t site_end)
{
    const char *type = total->type ? grouping->heap->types[total->type] : NULL;
    struct buffer *key = &grouping->key;
    buffer_truncate(key, 0);
    for (size_t i = 0; i < site_end; i++) {
        buffer_add(key, i ? " < " : "");
        add_place(key, &grouping->stack.frames[i]);
    }
    uint32_t *number = byte_table_get(&grouping->numbers, buffer_text(key), key->length);
    if (!number) {
        grouping->all = alloc_grow(grouping->all, &grouping->capacity, grouping->count + 1,
                                   sizeof *grouping->all);
        grouping->all[grouping->count] = new_site(grouping, type);
        number = byte_table_put(&grouping->numbers, buffer_text(key), key->length, sizeof *number);
        *number = (uint32_t)grouping->count++;
    }
    struct heap_site *site = &grouping->all[*number];
    if (site->allocated_at)
        keep_common(site->allocated_at, &grouping->stack, site_end);
    if (!are_same_text(site->type, type))
        site->type = NULL;
    site->objects += total->objects;
    site->bytes += (int64_t)total->bytes;
    return *number;
}

void heap_sites_group(struct heap *heap)
{
    struct heap_sites *sites = heap->sites;
    if (!sites)
        return;
    for (uint32_t object = 0; object < heap->object_count; object++) {
        struct stack_total *total = &sites->stack_totals[recorded_stack_of(heap, object)];
        uint32_t type = heap->objects[object].type;
        total->type = !total->objects++ || total->type == type ? type : 0;
        total->bytes += recorded_size_of(heap, object);
    }
    CLEANUP(grouping_deinit) struct grouping grouping = {heap};
    for (uint32_t number = 0; number < heap->recorded->stack_count; number++) {
        if (sites->stack_totals[number].objects)
            sites->site_numbers[number] =
                add_to_group(&grouping, &sites->stack_totals[number],
                             fill_from_site(heap, number, &grouping.stack));
    }
    struct heap_site *all = arena_alloc(&heap->arena, grouping.count * sizeof *all);
    for (size_t i = 0; i < grouping.count; i++)
        all[i] = grouping.all[i];
    sites->all = all;
    sites->count = grouping.count;
}

/* The first frame from `start` on that is the program's, and no recursion. */
static size_t find_caller(const struct stack *stack, size_t start)
{
    const struct frame *callee = &stack->frames[start - 1];
    const char *function = frame_call(callee)->function;
    for (size_t i = start; i < stack->count; i++) {
        const struct frame *frame = &stack->frames[i];
        if (frame_owner(frame) == frame_owner(callee) && frame->site != callee->site &&
            !(function && are_same_text(function, frame_call(frame)->function)))
            return i;
    }
    return stack->count;
}

static int compare_sizes(const void *left, const void *right)
{
    const struct heap_site *one = left, *other = right;
    return one->bytes != other->bytes ? COMPARE(other->bytes, one->bytes)
                                      : strcmp(one->key, other->key);
}

struct heap_site_list heap_sites_callers(const struct heap *heap, uint32_t site,
                                         const struct stack_total *totals, size_t most)
{
    const struct stack *shared = heap->sites->all[site].allocated_at;
    if (!shared || find_caller(shared, allocation_site_in(shared).end) < shared->count)
        return (struct heap_site_list){0};
    CLEANUP(grouping_deinit) struct grouping grouping = {heap};
    for (uint32_t number = 0; number < heap->recorded->stack_count; number++) {
        if (!totals[number].objects || heap->sites->site_numbers[number] != site)
            continue;
        size_t site_end = fill_from_site(heap, number, &grouping.stack);
        if (site_end)
            drop_innermost(&grouping.stack, find_caller(&grouping.stack, site_end));
        if (grouping.stack.count)
            add_to_group(&grouping, &totals[number], 1);
    }
    if (!grouping.count)
        return (struct heap_site_list){0};
    qsort(grouping.all, grouping.count, sizeof *grouping.all, compare_sizes);
    struct heap_site_list list = {.count = MIN(grouping.count, most)};
    list.all = arena_alloc(&heap->inspection->report->arena, list.count * sizeof *list.all);
    memcpy(list.all, grouping.all, list.count * sizeof *list.all);
    return list;
}
