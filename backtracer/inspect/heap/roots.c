#include "backtracer/inspect/heap/roots.h"

#include <string.h>

#include "backtracer/arch/arch.h"
#include "backtracer/base/alloc.h"
#include "backtracer/inspect/address_names.h"
#include "backtracer/inspect/heap/edges.h"
#include "backtracer/inspect/heap/recorded/recorded.h"
#include "backtracer/target/memory/tls.h"

enum {
    WORD = sizeof(uint64_t),
    RED_ZONE = 128
};

/* Makes a root of the edges from `first_edge` on, if there are any. */
static void add_root(struct heap *heap, size_t first_edge, struct heap_root root)
{
    if (first_edge == heap->edge_count)
        return;
    edges_begin_node(heap, heap_node_count(heap));
    heap->first_edge[heap_node_count(heap)] = (uint32_t)first_edge;
    heap->roots =
        alloc_grow(heap->roots, &heap->root_capacity, heap->root_count + 1, sizeof *heap->roots);
    heap->roots[heap->root_count++] = root;
}

static void scan_thread_range(struct heap *heap, uint64_t start, uint64_t end, enum root_kind kind,
                              const struct thread *thread)
{
    size_t first = heap->edge_count;
    edges_scan_range(heap, start, start, end, false);
    add_root(heap, first,
             (struct heap_root){kind, thread->tid, .address = start,
                                .thread_pointer = thread->thread_pointer});
    heap_cover(heap, start, end);
}

static void scan_thread(struct heap *heap, const struct thread *thread)
{
    struct process *process = heap->inspection->process;
    struct span storage = tls_static_span(process->memory, thread->thread_pointer);
    if (thread->thread_pointer && !heap_segment_at(heap, thread->thread_pointer))
        scan_thread_range(heap, storage.address, storage.address + storage.size, ROOT_TLS, thread);

    /* A stack that came from malloc is scanned as the object that it is. */
    uint64_t sp = thread->registers.values[arch.sp];
    size_t index = memory_map_search(&process->map, sp);
    index += index < process->map.count && !process->map.mappings[index].readable; /* overflowed */
    if (sp && index < process->map.count && !heap_segment_at(heap, sp)) {
        const struct mapping *stack = &process->map.mappings[index];
        bool holds_storage = storage.address > sp && storage.address < stack->end;
        uint64_t start = MAX(stack->start, sp - RED_ZONE);
        if (holds_storage || strcmp(stack->path, "[stack]") == 0) {
            scan_thread_range(heap, start, holds_storage ? storage.address : stack->end, ROOT_STACK,
                              thread);
            /* Below the stack pointer lie dead frames, if the mapping is all stack. */
            if (!holds_storage || (index && stack[-1].end == stack->start && !stack[-1].readable))
                heap_cover(heap, stack->start, start);
        }
    }
    /* The hook's alternate stacks hold only copies of registers, some from earlier dumps. */
    const struct mapping *ours = memory_map_find(&process->map, thread->signal_stack);
    if (ours && (sp < ours->start || sp >= ours->end))
        heap_cover(heap, ours->start, ours->end);

    for (size_t i = 0; i < arch.shown_register_count; i++) {
        size_t first = heap->edge_count;
        edges_consider(heap, thread->registers.values[arch.shown_registers[i].number], 0);
        add_root(heap, first,
                 (struct heap_root){ROOT_REGISTER, thread->tid, arch.shown_registers[i].name});
    }
}

/* For each mapping, where the stack that it may start with ends. 0 if it has none. */
struct stack_ends {
    const struct memory_map *map;
    uint64_t *ends;
};

static bool may_be_stack(const struct memory_map *map, const struct mapping *mapping)
{
    return mapping != map->mappings && mapping[-1].end == mapping->start && !mapping[-1].readable &&
           !mapping->inode && mapping->writable;
}

/* Before Linux 6.7, a stack is merged with an anonymous mapping that lies just above it. */
static void note_stack_end(void *argument, struct guarded_span stack)
{
    const struct stack_ends *stacks = argument;
    size_t index = memory_map_search(stacks->map, stack.guard_end);
    if (stacks->ends[index] && stacks->map->mappings[index].start == stack.guard_end)
        stacks->ends[index] = MIN(stacks->ends[index], stack.end);
}

void roots_find_ended_threads(struct heap *heap)
{
    struct inspection *inspection = heap->inspection;
    struct process *process = inspection->process;
    const struct memory_map *map = &process->map;
    AUTO_FREE uint64_t *ends = alloc_zeroed(map->count + 1, sizeof *ends);
    for (size_t i = 0; i < map->count; i++)
        ends[i] = may_be_stack(map, &map->mappings[i]) ? map->mappings[i].end : 0;
    const struct image *libc = process_libc(process);
    if (libc)
        tls_list_guarded_stacks(libc, process->memory, note_stack_end,
                                &(struct stack_ends){map, ends});

    uint64_t live_pointer = 0;
    const struct threads *threads = &inspection->snapshot->threads;
    for (const struct thread *thread = threads->all; thread != threads->all + threads->count;
         thread++) {
        uint64_t pointer = thread->thread_pointer;
        live_pointer = pointer ? pointer : live_pointer;
        /* Not by the stack pointer: a thread may be in a coroutine, or on a signal stack. */
        uint64_t in_use = pointer ? pointer : thread->registers.values[arch.sp];
        uint64_t *end = &ends[memory_map_search(map, in_use)];
        *end = in_use < *end ? 0 : *end;
    }
    heap->ended_threads = arena_alloc(&heap->arena, map->count * sizeof *heap->ended_threads);
    for (size_t i = 0; i < map->count && heap_may_go_on(heap, "finding threads", 0, 0); i++) {
        struct span stack = {map->mappings[i].start, ends[i] - map->mappings[i].start};
        uint64_t pointer = ends[i] ? tls_pointer_in_stack(process->memory, stack, live_pointer) : 0;
        if (pointer)
            heap->ended_threads[heap->ended_thread_count++] = (struct ended_thread){pointer, stack};
    }
}

static bool is_same_text(const char *one, const char *other)
{
    return one && other ? strcmp(one, other) == 0 : one == other;
}

/* Splits the edges from `first` on, which ascend and count from `base`, into a root per variable.
 */
static void add_global_roots(struct heap *heap, size_t first, uint64_t base)
{
    size_t count = heap->edge_count - first;
    AUTO_FREE struct named_address *slots = alloc_zeroed(count, sizeof *slots);
    CLEANUP(arena_deinit) struct arena scratch = {0};
    for (size_t i = 0; i < count; i++)
        slots[i].address = base + (uint64_t)heap->edges[first + i].word * WORD;
    address_names_find(heap->inspection, slots, count, NAMES_FROM_DEBUG_DIR, &scratch);

    for (size_t i = 0; i < count; i++) {
        const struct named_address *slot = &slots[i];
        heap->edges[first + i].word = (uint32_t)(slot->offset / WORD);
        if (i && slot->image == slot[-1].image && is_same_text(slot->symbol, slot[-1].symbol))
            continue;
        add_root(heap, first + i,
                 (struct heap_root){
                     ROOT_GLOBAL, .address = slot->address - slot->offset / WORD * WORD,
                     .symbol = arena_string(&heap->arena, slot->symbol),
                     .path = arena_string(&heap->arena, slot->image ? slot->image->path : "?")});
    }
}

/* A segment need neither start nor end where its mapping does. */
static const struct image *image_overlapping(const struct process *process, uint64_t start,
                                             uint64_t end)
{
    for (size_t i = 0; i < process->image_count; i++) {
        const struct image *image = process->images[i];
        if (!image->original && image->start < end && start < image->end)
            return image;
    }
    return NULL;
}

static void scan_uncovered(struct heap *heap, const struct mapping *mapping, uint64_t start,
                           uint64_t end)
{
    while (start < end) {
        /* An image's variables can run on into an anonymous mapping, and others can join that. */
        const struct image *image = process_image_at(heap->inspection->process, start);
        if (!image && mapping->inode)
            image = image_overlapping(heap->inspection->process, start, end);
        uint64_t part_end = image && image->end > start ? MIN(end, roundup(image->end, WORD)) : end;
        size_t first = heap->edge_count;
        /* Other memory can be vast, and would use up the time that the variables need. */
        if (image || !heap->was_cut_short)
            edges_scan_range(heap, start, start, part_end, !mapping->inode);
        /* An allocator's variables still point to blocks that passed through its caches long ago.
         */
        if (image && heap->recorded && image->start == heap->recorded->allocator_image.start)
            edges_filter(heap, first, recorded_is_allocators_own);
        if (image)
            add_global_roots(heap, first, start);
        else
            add_root(heap, first,
                     (struct heap_root){ROOT_MAPPING,
                                        .path = arena_string(&heap->arena, mapping->path),
                                        .address = start});
        start = part_end;
    }
}

static int compare_ranges(const void *left, const void *right)
{
    return COMPARE(((const struct heap_range *)left)->start,
                   ((const struct heap_range *)right)->start);
}

static void scan_the_rest(struct heap *heap)
{
    const struct memory_map *map = &heap->inspection->process->map;
    heap_cover(heap, UINT64_MAX, UINT64_MAX);
    qsort(heap->covered, heap->covered_count, sizeof *heap->covered, compare_ranges);
    const struct heap_range *next = heap->covered;
    uint64_t at = 0;
    for (const struct mapping *mapping = map->mappings; mapping < map->mappings + map->count;
         mapping++) {
        if (!mapping->writable || mapping->shared ||
            strncmp(mapping->path, "/dev/", strlen("/dev/")) == 0)
            continue;
        for (at = MAX(at, mapping->start); at < mapping->end;) {
            uint64_t end = MIN(next->start, mapping->end);
            scan_uncovered(heap, mapping, at, end);
            if (end == mapping->end)
                break;
            at = MAX(at, next->end);
            next++;
        }
    }
}

/* The hook and the recorder own no object, but their variables are full of addresses. */
static void cover_hook(struct heap *heap)
{
    const struct process *process = heap->inspection->process;
    for (size_t i = 0; i < process->image_count; i++) {
        const struct image *image = process->images[i];
        if (code_owner_of_image(image->path) == OWNER_HOOK)
            heap_cover(heap, image->start, image->end);
    }
}

/* One is held by the thread pointer alone, and one is dropped by its loader if malloc is replaced.
 */
static void hold_musls_own(struct heap *heap)
{
    const struct image *musl = heap->recorded ? heap->recorded->musl : NULL;
    size_t first = heap->edge_count;
    for (uint32_t i = 0; musl && i < heap->object_count; i++) {
        if (!recorded_stack_of(heap, i))
            edges_consider(heap, heap->objects[i].address, 0);
    }
    if (musl)
        add_root(heap, first,
                 (struct heap_root){ROOT_MAPPING, .path = arena_string(&heap->arena, musl->path),
                                    .address = musl->start});
}

void roots_scan(struct heap *heap)
{
    const struct threads *threads = &heap->inspection->snapshot->threads;
    for (size_t i = 0; i < threads->count; i++)
        scan_thread(heap, &threads->all[i]);
    /* Of a thread that has ended, only the control block still counts. */
    for (size_t i = 0; i < heap->ended_thread_count; i++) {
        struct span stack = heap->ended_threads[i].stack;
        struct span block = tls_control_block(heap->ended_threads[i].thread_pointer);
        uint64_t end = stack.address + stack.size;
        heap_cover(heap, stack.address, MAX(block.address, stack.address));
        heap_cover(heap, MIN(block.address + block.size, end), end);
    }
    for (size_t i = 0; i < heap->segment_count; i++)
        heap_cover(heap, heap->segments[i].start, heap->segments[i].end);
    cover_hook(heap);
    hold_musls_own(heap);
    scan_the_rest(heap);
}

void roots_add_name(struct buffer *into, const struct heap_root *root)
{
    static const char *const parts[] = {[ROOT_TLS] = "TLS", [ROOT_STACK] = "stack"};
    if (root->kind == ROOT_GLOBAL)
        buffer_add(into, root->symbol ? root->symbol : basename(root->path));
    else if (root->kind == ROOT_MAPPING)
        buffer_format(into, "%s at 0x%jx", *root->path ? root->path : "anonymous mapping",
                      (uintmax_t)root->address);
    else
        buffer_format(into, "%s of thread %d",
                      root->kind == ROOT_REGISTER ? root->register_name : parts[root->kind],
                      root->tid);
}
