#include "backtracer/inspect/heap/passes.h"

#include "backtracer/arch/arch.h"
#include "backtracer/inspect/disclosure.h"
#include "backtracer/inspect/heap/graph/reader.h"
#include "backtracer/inspect/heap/graph_json.h"
#include "backtracer/inspect/heap/summary.h"

enum {
    /* The analysis cannot be cut short, and may take twice as long as the reading did. */
    READING_PERCENT = 30,
    PROGRESS_INTERVAL_MS = 100,
    FLUSH_SIZE = 64 * 1024,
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

static void tell_progress(void *argument, const char *activity, size_t done, size_t total)
{
    struct heap_inspection *work = argument;
    if (!deadline_passed(work->next_progress))
        return;
    work->next_progress = deadline_after(monotonic_ns(), PROGRESS_INTERVAL_MS);
    AUTO_BUFFER struct buffer text = {0};
    buffer_add(&text, activity);
    if (total)
        buffer_format(&text, ": %zu%%", done * 100 / total);
    else if (done)
        buffer_format(&text, ": %zu", done);
    if (!work->listener.hear_progress(work->listener.argument, text.bytes))
        work->heap.deadline = (struct deadline){0};
}

void heap_inspection_read(struct heap_inspection *work, struct deadline deadline,
                          struct memory_budget memory)
{
    struct heap *heap = &work->heap;
    heap->deadline = deadline_share(deadline, READING_PERCENT);
    heap->memory_budget =
        memory_budget_left(memory, heap->inspection->snapshot->rendered_size + HEAP_READER_WINDOW);
    if (work->listener.hear_progress) {
        heap->progress = tell_progress;
        heap->progress_argument = work;
        heap->watches[heap->watch_count++].address = work->holders_of;
    } else {
        watch_registers(heap);
    }
    work->was_read = heap_read(heap);
}

/* NULL if nothing stands in the way. */
static const char *find_obstacle(struct heap_inspection *work, uint32_t *asked)
{
    const struct notes *notes = &work->heap.inspection->report->notes;
    work->is_better_read_again = work->may_try_again && work->heap.looks_damaged;
    if (!work->was_read || work->is_better_read_again)
        return notes->count ? notes->all[notes->count - 1].text : "no heap was read";
    if (work->holders_of && (*asked = heap_find(&work->heap, work->holders_of)) == NO_NODE)
        return work->heap.watches[0].block ? "the address is in a block that has been freed"
                                           : "the address is in no object on its heap";
    return NULL;
}

void heap_inspection_analyse(struct heap_inspection *work)
{
    struct inspection *inspection = work->heap.inspection;
    uint32_t asked = NO_NODE;
    if (work->listener.hear_progress)
        inspection->failure = find_obstacle(work, &asked);
    if (!work->was_read || inspection->failure)
        return;
    work->next_progress = (struct deadline){0};
    if (work->listener.hear_progress)
        tell_progress(work, "working out what holds what", 0, 0);
    heap_summarise(&work->heap, asked, inspection->report);

    const struct threads *threads = &inspection->snapshot->threads;
    for (size_t i = 0; i < threads->count && !work->heap.is_partial; i++) {
        if (threads->all[i].state != THREAD_STOPPED)
            notes_add(&inspection->report->notes, NOTE_THREAD_ASLEEP,
                      "not all registers of a thread that was left asleep are known, so an object "
                      "that only they hold looks unreachable");
    }
}

static void flush(void *argument)
{
    struct heap_inspection *work = argument;
    if (work->rendered->length < FLUSH_SIZE)
        return;
    work->listener.take_text(work->listener.argument, work->rendered);
    buffer_truncate(work->rendered, 0);
}

static void write_graph(struct json_writer *json, void *argument)
{
    struct heap_inspection *work = argument;
    graph_json_write(&work->heap, json, flush, work);
}

void heap_inspection_add_graph(struct heap_inspection *work, struct view *view,
                               struct buffer *rendered)
{
    work->rendered = rendered;
    view->write_heap_graph = write_graph;
    view->heap_graph = work;
}
