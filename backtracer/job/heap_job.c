#include "backtracer/job/heap_job.h"

#include <string.h>

#include "backtracer/capture/disclosure.h"
#include "backtracer/heap/answers.h"
#include "backtracer/heap/graph_json.h"
#include "backtracer/job/requester.h"
#include "backtracer/render/json.h"
#include "backtracer/report/attempt.h"
#include "backtracer/unwind/arch.h"

enum {
    /* The analysis cannot be cut short, and may take twice as long as the reading did. */
    READING_PERCENT = 30,
    PROGRESS_INTERVAL_MS = 100,
    FLUSH_SIZE = 256 * 1024,
};

struct heap_work {
    struct job *job;
    struct heap heap;
    bool was_read;
    uint32_t asked;

    /* For a requester. */
    struct hook_job *work;
    struct deadline next_progress;
};

static void heap_work_init(struct heap_work *heap_work, struct job *job)
{
    *heap_work = (struct heap_work){.job = job, .asked = NO_NODE};
    heap_work->heap.capture = &job->capture;
    heap_work->heap.deadline = deadline_share(job->deadline, READING_PERCENT);
    heap_work->heap.memory_budget = memory_budget_left(job->memory, job->capture.rendered_size);
}

static void read_heap(void *argument)
{
    struct heap_work *heap_work = argument;
    heap_work->was_read = heap_work->job->capture.process.memory && heap_read(&heap_work->heap);
}

static void add_answers(void *argument)
{
    struct heap_work *heap_work = argument;
    answers_add_to_report(&heap_work->heap, heap_work->asked, &heap_work->job->report);
}

static void watch_registers(void *argument)
{
    struct heap *heap = &((struct heap_work *)argument)->heap;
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
    struct heap_work heap_work;
    heap_work_init(&heap_work, job);
    report_attempt(&job->report, "examining the registers", watch_registers, &heap_work);
    if (report_attempt(&job->report, "reading the heap", read_heap, &heap_work) &&
        heap_work.was_read)
        report_attempt(&job->report, "analysing the heap", add_answers, &heap_work);
    heap_deinit(&heap_work.heap);
}

static bool send_text(const struct heap_work *heap_work, enum dump_record type, const char *text)
{
    const struct hook_target *hook = heap_work->work->hook;
    return requester_send(hook->output, type, text, strlen(text), hook->deadline);
}

/* It never waits, since the process may be stopped. A requester that has gone ends the reading. */
static void send_progress(void *argument, const char *activity, size_t done, size_t total)
{
    struct heap_work *heap_work = argument;
    if (heap_work->work->hook->lost && !heap_work->was_read)
        heap_work->heap.deadline = (struct deadline){0};
    if (!deadline_passed(heap_work->next_progress))
        return;
    heap_work->next_progress = deadline_after(monotonic_ns(), PROGRESS_INTERVAL_MS);
    AUTO_BUFFER struct buffer text = {0};
    buffer_add(&text, activity);
    if (total)
        buffer_format(&text, ": %zu%%", done * 100 / total);
    else if (done)
        buffer_format(&text, ": %zu", done);
    requester_send(heap_work->work->hook->output, DUMP_RECORD_PROGRESS, text.bytes, text.length,
                   (struct deadline){0});
}

static void flush(void *argument)
{
    struct heap_work *heap_work = argument;
    struct buffer *rendered = &heap_work->work->delivery.rendered;
    if (rendered->length < FLUSH_SIZE)
        return;
    if (!send_text(heap_work, DUMP_RECORD_DATA, rendered->bytes))
        _exit(EXIT_FAILURE);
    buffer_truncate(rendered, 0);
}

static void write_graph(struct json_writer *json, void *argument)
{
    struct heap_work *heap_work = argument;
    graph_json_write(&heap_work->heap, json, flush, heap_work);
}

static bool refuse(struct heap_work *heap_work, const struct wire_dump_request *request)
{
    const struct report *report = &heap_work->job->report;
    const char *why = "the address is in no object on its heap";
    if (!heap_work->was_read)
        why = report->note_count ? report->notes[report->note_count - 1].text : "no heap was read";
    else if (request->holders_of && heap_work->heap.watches[0].block)
        why = "the address is in a block that has been freed";
    return send_text(heap_work, DUMP_RECORD_ERROR, why);
}

static bool answer(struct heap_work *heap_work, const struct wire_dump_request *request)
{
    struct hook_job *work = heap_work->work;
    struct heap *heap = &heap_work->heap;
    heap_work->was_read =
        report_attempt(&work->job.report, "reading the heap", read_heap, heap_work) &&
        heap_work->was_read;
    hook_target_finish(work->hook);
    if (heap_work->was_read && request->holders_of)
        heap_work->asked = heap_find(heap, request->holders_of);
    /* A thread that was stopped inside malloc leaves the heap looking damaged. */
    if (heap->looks_damaged && !(request->heap_flags & HEAP_LAST_TRY))
        return send_text(heap_work, DUMP_RECORD_AGAIN, "");
    if (!heap_work->was_read || (request->holders_of && heap_work->asked == NO_NODE))
        return refuse(heap_work, request);

    heap_work->next_progress = (struct deadline){0};
    send_progress(heap_work, "working out what holds what", 0, 0);
    if (!report_attempt(&work->job.report, "analysing the heap", add_answers, heap_work))
        return send_text(heap_work, DUMP_RECORD_ERROR,
                         "its backtracer ran out of memory for the analysis");
    if (request->heap_flags & HEAP_WITH_GRAPH) {
        work->delivery.view.write_heap_graph = write_graph;
        work->delivery.view.heap_graph = heap_work;
    }
    return requester_job_send_report(work);
}

bool heap_job_answer(struct hook_job *work, const struct wire_dump_request *request)
{
    struct heap_work heap_work;
    heap_work_init(&heap_work, &work->job);
    heap_work.work = work;
    heap_work.heap.progress = send_progress;
    heap_work.heap.progress_argument = &heap_work;
    heap_work.heap.watches[heap_work.heap.watch_count++].address = request->holders_of;
    bool answered = answer(&heap_work, request);
    heap_deinit(&heap_work.heap);
    return answered;
}
