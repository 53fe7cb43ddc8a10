#include "backtracer/job/heap_job.h"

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

void heap_job_init(struct heap_job *work, struct job *job, uint64_t holders_of,
                   const struct heap_listener *listener)
{
    *work =
        (struct heap_job){job, .listener = listener, .holders_of = holders_of, .asked = NO_NODE};
    work->heap.capture = &job->capture;
    work->heap.deadline = deadline_share(job->deadline, READING_PERCENT);
    work->heap.memory_budget =
        memory_budget_left(job->memory, job->capture.rendered_size + HEAP_READER_WINDOW);
}

void heap_job_deinit(struct heap_job *work)
{
    heap_deinit(&work->heap);
}

static void read_heap(void *argument)
{
    struct heap_job *work = argument;
    work->was_read = work->job->capture.process.memory && heap_read(&work->heap);
}

static void add_answers(void *argument)
{
    struct heap_job *work = argument;
    struct report *report = &work->job->report;
    heap_summarise(&work->heap, work->asked, report);
    if (!work->heap.is_partial && work->job->capture.unstopped.count)
        notes_add(&report->notes, NOTE_THREAD_ASLEEP,
                  "not all registers of a thread that was left asleep are known, so an object "
                  "that only they hold looks unreachable");
}

static void watch_registers(void *argument)
{
    struct heap *heap = &((struct heap_job *)argument)->heap;
    struct capture *capture = heap->capture;
    for (size_t i = 0; i < arch.shown_register_count && capture->thread_count; i++) {
        const struct registers *registers =
            capture->handled ? &capture->handled_registers : &capture->threads[0].registers;
        const struct register_name *shown = &arch.shown_registers[i];
        uint64_t value = registers->values[shown->number];
        /* A block and an offset in it add up to the value. */
        if (disclosure_of_value(capture, value).is_shown)
            heap->watches[heap->watch_count++] = (struct heap_watch){shown->name, value};
    }
}

void heap_job_add_to_crash(struct job *job)
{
    CLEANUP(heap_job_deinit) struct heap_job work;
    heap_job_init(&work, job, 0, NULL);
    notes_attempt(&job->report.notes, "examining the registers", watch_registers, &work);
    if (notes_attempt(&job->report.notes, "reading the heap", read_heap, &work) && work.was_read)
        notes_attempt(&job->report.notes, "analysing the heap", add_answers, &work);
}

static void tell_progress(void *argument, const char *activity, size_t done, size_t total)
{
    struct heap_job *work = argument;
    if (!deadline_passed(work->next_progress))
        return;
    work->next_progress = deadline_after(monotonic_ns(), PROGRESS_INTERVAL_MS);
    AUTO_BUFFER struct buffer text = {0};
    buffer_add(&text, activity);
    if (total)
        buffer_format(&text, ": %zu%%", done * 100 / total);
    else if (done)
        buffer_format(&text, ": %zu", done);
    if (!work->listener->hear_progress(work->listener->argument, text.bytes))
        work->heap.deadline = (struct deadline){0};
}

void heap_job_read(struct heap_job *work)
{
    work->heap.progress = tell_progress;
    work->heap.progress_argument = work;
    work->heap.watches[work->heap.watch_count++].address = work->holders_of;
    if (!notes_attempt(&work->job->report.notes, "reading the heap", read_heap, work))
        work->was_read = false;
}

const char *heap_job_analyse(struct heap_job *work)
{
    struct report *report = &work->job->report;
    if (!work->was_read)
        return report->notes.count ? report->notes.all[report->notes.count - 1].text
                                   : "no heap was read";
    if (work->holders_of)
        work->asked = heap_find(&work->heap, work->holders_of);
    if (work->holders_of && work->asked == NO_NODE)
        return work->heap.watches[0].block ? "the address is in a block that has been freed"
                                           : "the address is in no object on its heap";
    work->next_progress = (struct deadline){0};
    tell_progress(work, "working out what holds what", 0, 0);
    if (!notes_attempt(&report->notes, "analysing the heap", add_answers, work))
        return "there is too little memory to spare for the analysis";
    return NULL;
}

static void flush(void *argument)
{
    struct heap_job *work = argument;
    if (work->rendered->length < FLUSH_SIZE)
        return;
    work->listener->take_text(work->listener->argument, work->rendered);
    buffer_truncate(work->rendered, 0);
}

static void write_graph(struct json_writer *json, void *argument)
{
    struct heap_job *work = argument;
    graph_json_write(&work->heap, json, flush, work);
}

void heap_job_add_graph(struct heap_job *work, struct view *view, struct buffer *rendered)
{
    work->rendered = rendered;
    view->write_heap_graph = write_graph;
    view->heap_graph = work;
}
