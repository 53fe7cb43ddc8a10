/* The heap's passes: for `heap=yes` after a crash, and for `inquest heap`. */
#include "backtracer/inspect/heap/heap.h"

#include <malloc.h>

#include "backtracer/arch/arch.h"
#include "backtracer/base/guard.h"
#include "backtracer/inspect/disclosure.h"
#include "backtracer/inspect/heap/graph/reader.h"

enum {
    /* Of the time that is left. The rest is for output, and for a prediction that was too low. */
    HEAP_PERCENT = 85,
    OWN_MAPPING_SIZE = 1 << 20,
};

static void watch_registers(struct heap *heap)
{
    const struct snapshot *snapshot = heap->inspection->snapshot;
    for (size_t i = 0; i < arch.shown_register_count && snapshot->selected_count; i++) {
        const struct register_name *shown = &arch.shown_registers[i];
        uint64_t value = snapshot_fault_registers(snapshot)->values[shown->number];
        /* A block and an offset in it add up to the value. */
        if (disclosure_of_value(heap->inspection, value).is_shown)
            heap->watches[heap->watch_count++] = (struct heap_watch){shown->name, value};
    }
}

void heap_inspection_read(struct heap *heap, struct deadline deadline, struct memory_budget memory)
{
    heap->inspection->process->logs_reads = false; /* a small core does not keep the heap */
    /* Left to itself malloc raises this, and then keeps the large arrays that we free. */
    mallopt(M_MMAP_THRESHOLD, OWN_MAPPING_SIZE);
    heap->deadline = deadline_share(deadline, HEAP_PERCENT);
    heap->may_cut_analysis = !heap->holders_of; /* whose answer is what the object retains */
    heap->memory_budget =
        memory_budget_left(memory, heap->inspection->snapshot->rendered_size + HEAP_READER_WINDOW);
    if (heap->listener.hear_progress)
        heap->watches[heap->watch_count++].address = heap->holders_of;
    else
        watch_registers(heap);
    heap->was_read = heap_read(heap);
}

/* NULL if nothing stands in the way. */
static const char *find_obstacle(struct heap *heap, uint32_t *asked)
{
    heap->is_better_read_again = heap->may_try_again && heap->looks_damaged;
    if (heap->is_better_read_again)
        return "the heap looks damaged";
    if (heap->refusal)
        return heap->refusal;
    if (!heap->was_read)
        return arena_format(&heap->arena, "the backtracer %s while reading the heap",
                            guard_outcome_text(guard_last_failure()));
    if (!heap->holders_of || (*asked = heap_find(heap, heap->holders_of)) != NO_NODE)
        return NULL;
    if (heap->watches[0].freed.address)
        return "the address is in a block that has been freed";
    if (heap->was_cut_short)
        return "time or memory ran out before an object was found at the address; see --deadline "
               "and --max-memory";
    return heap->is_partial ? "the address is in no object in the part that could be read"
                            : "the address is in no object on its heap";
}

void heap_inspection_analyse(struct heap *heap)
{
    struct inspection *inspection = heap->inspection;
    uint32_t asked = NO_NODE;
    if (heap->listener.hear_progress)
        inspection->failure = find_obstacle(heap, &asked);
    if (!heap->was_read || inspection->failure)
        return;
    heap->next_progress = (struct deadline){0};
    heap_tell_progress(heap, "working out what holds what", 0, 0);
    heap_summarise(heap, asked, inspection->report);

    const struct threads *threads = &inspection->snapshot->threads;
    for (size_t i = 0; i < threads->count && !heap->is_partial; i++) {
        if (threads->all[i].state != THREAD_STOPPED)
            notes_add(&inspection->report->notes, NOTE_THREAD_ASLEEP,
                      "not all registers of a thread that was left asleep are known, so an object "
                      "that only they hold looks unreachable");
    }
}
