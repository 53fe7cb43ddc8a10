/* Reads the graph: an allocator's walker lists the objects, and all else is the same for each. */
#include "backtracer/inspect/heap/heap.h"

#include <string.h>

#include "backtracer/inspect/heap/edges.h"
#include "backtracer/inspect/heap/glibc/glibc.h"
#include "backtracer/inspect/heap/graph/reader.h"
#include "backtracer/inspect/heap/roots.h"
#include "backtracer/target/memory/image_exports.h"
#include "backtracer/target/sleepers.h"

/* The first that is loaded wins, so one that replaces libc's malloc goes before it. */
static const struct allocator {
    bool (*is_in)(const struct image *image);
    /* Adds the segments and their live objects, indexed. False after heap_refuse(). */
    bool (*walk)(struct heap *heap, const struct image *image);
} allocators[] = {
    {glibc_is_in, glibc_walk},
};

static bool find_objects(struct heap *heap)
{
    struct process *process = heap->inspection->process;
    if (!process->map.count)
        return heap_refuse(heap, "there is no memory map");
    process_find_all_images(process);
    size_t chosen = COUNT_OF(allocators);
    const struct image *provider = NULL;
    for (size_t i = 0; i < process->image_count; i++) {
        const struct image *image = process->images[i];
        size_t row = 0;
        while (row < COUNT_OF(allocators) && !allocators[row].is_in(image))
            row++;
        if (row == COUNT_OF(allocators) && code_owner_of_image(image->path) != OWNER_LOADER &&
            image_exports_find(image, process->memory, "malloc"))
            return heap_refuse(heap, "malloc comes from %s, and only glibc's is understood",
                               image->path);
        if (row < COUNT_OF(allocators) && row <= chosen) {
            chosen = row;
            provider = image;
        }
    }
    if (!provider)
        return heap_refuse(heap, "the process is linked statically or has another libc, and only "
                                 "the malloc of a shared glibc is understood");
    roots_find_ended_threads(heap);
    return allocators[chosen].walk(heap, provider);
}

/* What they did before this moment does no harm, once nothing from then is remembered. */
static void look_at_sleepers(struct snapshot *snapshot)
{
    struct threads *threads = &snapshot->threads;
    struct target *target = snapshot->process.target;
    for (size_t i = 0; i < threads->count; i++) {
        if (threads->all[i].state == THREAD_ASLEEP)
            sleeper_look_again(target, threads, &threads->all[i], snapshot->deadline);
    }
    if (target->has_sleeping_threads || target->has_missed_threads)
        page_cache_forget(snapshot->process.memory, 0, UINT64_MAX);
}

static void check_unstopped(struct heap *heap)
{
    const struct threads *threads = &heap->inspection->snapshot->threads;
    struct target *target = heap->inspection->process->target;
    bool was_missed = target->has_missed_threads;
    bool has_woken = false;
    bool has_unknown_cache = false;
    for (size_t i = 0; i < threads->count && !was_missed && !has_woken; i++) {
        if (threads->all[i].state == THREAD_STOPPED)
            continue;
        has_woken = sleeper_has_woken(target, &threads->all[i]);
        has_unknown_cache |= !threads->all[i].thread_pointer;
    }
    heap->looks_damaged |= has_woken && !heap->was_cut_short;
    if (was_missed || has_woken)
        heap_note_partial(heap,
                          "some threads did not stop, so the heap may have changed as it was read");
    else if (has_unknown_cache)
        heap_note_partial(heap, "blocks that a sleeping thread has freed may count as in use");
}

bool heap_read(struct heap *heap)
{
    look_at_sleepers(heap->inspection->snapshot);
    heap->reader = heap_reader_create(heap->inspection->process->target);
    if (!find_objects(heap))
        return false;
    edges_scan_objects(heap);
    roots_scan(heap);
    check_unstopped(heap);
    heap_reader_destroy(heap->reader);
    heap->reader = NULL;
    return true;
}
