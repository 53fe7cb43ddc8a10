/* Reads the graph: an allocator's walker lists the objects, and all else is the same for each. */
#include "backtracer/inspect/heap/heap.h"

#include "backtracer/inspect/heap/edges.h"
#include "backtracer/inspect/heap/glibc/glibc.h"
#include "backtracer/inspect/heap/graph/reader.h"
#include "backtracer/inspect/heap/recorded/recorded.h"
#include "backtracer/inspect/heap/roots.h"
#include "backtracer/target/allocations/binding.h"
#include "backtracer/target/sleepers.h"

/* By the image whose malloc the process calls. */
static const struct allocator {
    bool (*is_in)(const struct image *image);
    /* Adds the segments and their live objects, indexed. False after heap_refuse(). */
    bool (*walk)(struct heap *heap, const struct image *image);
} allocators[] = {
    {recording_is_in, recorded_walk},
    {glibc_is_in, glibc_walk},
};

/* It names the flag only where that would help. */
static bool refuse_allocator(struct heap *heap, const struct image *provider)
{
    if (!provider)
        return heap_refuse(heap, "the program is linked statically, and only a malloc that comes "
                                 "from a shared library can be read");
    enum code_owner owner = code_owner_of_image(provider->path);
    if (provider->is_program && owner != OWNER_LIBC)
        return heap_refuse(heap, "the executable defines malloc itself, and only one that comes "
                                 "from a shared library can be read");
    if (owner == OWNER_RUNTIME)
        return heap_refuse(heap, "malloc comes from %s, and a sanitizer's cannot be read",
                           provider->path);
    if (recording_find_recorder(heap->inspection->process))
        return heap_refuse(heap, "malloc comes from %s, which was loaded before the recorder",
                           provider->path);
    return heap_refuse(heap,
                       "malloc comes from %s, and only glibc's is understood unless the program is "
                       "started with `inquest run --track-allocations`",
                       provider->path);
}

static bool find_objects(struct heap *heap)
{
    struct process *process = heap->inspection->process;
    if (!process->map.count)
        return heap_refuse(heap, "there is no memory map");
    const struct image *provider = binding_find_malloc(process);
    for (size_t i = 0; provider && i < COUNT_OF(allocators); i++) {
        if (allocators[i].is_in(provider)) {
            roots_find_ended_threads(heap);
            return allocators[i].walk(heap, provider);
        }
    }
    return refuse_allocator(heap, provider);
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
        heap_note_moving(heap,
                         "some threads did not stop, so the heap may have changed as it was read");
    else if (has_unknown_cache && heap->arena_count)
        heap_note_moving(heap, "blocks that a sleeping thread has freed may count as in use");
}

bool heap_read(struct heap *heap)
{
    look_at_sleepers(heap->inspection->snapshot);
    heap->reader = heap_reader_create(heap->inspection->process->target);
    if (!find_objects(heap))
        return false;
    /* Otherwise no pointer is followed, and each root would seem to keep just one object alive. */
    bool has_all_objects = !heap->was_cut_short;
    edges_scan_objects(heap);
    if (has_all_objects)
        roots_scan(heap);
    edges_begin_node(heap, heap_node_count(heap));
    check_unstopped(heap);
    heap_reader_destroy(heap->reader);
    heap->reader = NULL;
    return true;
}
