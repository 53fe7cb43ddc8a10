/*
 * A dump that `inquest dump` asked for. The requester chooses how much it sees of the stacks, and
 * nothing else: no memory contents, and no path for us to open with the process's rights.
 */
#include "backtracer/job/hook_job.h"

#include <string.h>

#include "backtracer/base/guard.h"
#include "backtracer/job/heap_job.h"
#include "backtracer/job/requester.h"
#include "backtracer/report/json/report_json.h"
#include "protocol/option_parser.h"

static const char *const requesters_options[] = {
    "threads", "registers", "images", "limit", "top", "unwind", "symbolicate", "demangle",
};

static void obey_requester(struct options *options, char *text)
{
    for (size_t i = 0; i < COUNT_OF(requesters_options); i++) {
        const struct option_spec *spec = option_find(requesters_options[i]);
        options_apply(options, &(struct option_item){spec->key, spec->default_value, spec});
    }
    for (struct option_item item; option_next_item(&text, &item);) {
        for (size_t i = 0; item.spec && i < COUNT_OF(requesters_options); i++) {
            if (strcmp(item.spec->key, requesters_options[i]) == 0)
                options_apply(options, &item);
        }
        /* It may have more hidden than the process would hide, but not less. */
        if (item.spec == option_find("sanitize") && !options->sanitize)
            options_apply(options, &item);
    }
    options->format = FORMAT_JSON;
    options->preset = PRESET_FULL;
    options->memory = false;
    options->json_to = "";
}

static void render(void *argument)
{
    struct delivery *delivery = argument;
    delivery->report->elapsed_ms = (monotonic_ns() - delivery->started_ns) / NS_PER_MS;
    json_render(&delivery->view, &delivery->rendered);
}

static bool send_text(const struct hook_job *work, enum dump_record type, const char *text)
{
    return requester_send(work->hook->output, type, text, strlen(text), work->hook->deadline);
}

static bool send_report(struct hook_job *work)
{
    struct job *job = &work->job;
    job_start_symbols(job);
    job_await_symbols(job);
    if (!notes_attempt(&job->report.notes, "rendering the report", render, &work->delivery))
        return send_text(work, DUMP_RECORD_ERROR,
                         guard_last_failure() == GUARD_OUT_OF_MEMORY
                             ? "there is too little memory to spare for its report; ask for less"
                             : "its backtracer could not render the report");
    return send_text(work, DUMP_RECORD_DATA, work->delivery.rendered.bytes) &&
           send_text(work, DUMP_RECORD_END, "");
}

/* A requester that has gone has made the hook let go of the process. */
static bool send_progress(void *argument, const char *words)
{
    const struct hook_target *hook = ((struct hook_job *)argument)->hook;
    requester_send(hook->output, DUMP_RECORD_PROGRESS, words, strlen(words), (struct deadline){0});
    return !hook->lost;
}

static void send_piece(void *work, const struct buffer *text)
{
    if (!send_text(work, DUMP_RECORD_DATA, text->bytes))
        _exit(EXIT_FAILURE);
}

static bool answer_about_heap(struct hook_job *work, const struct wire_dump_request *request)
{
    struct heap_listener listener = {send_progress, send_piece, work};
    CLEANUP(heap_job_deinit) struct heap_job heap_work;
    heap_job_init(&heap_work, &work->job, request->holders_of, &listener);
    heap_job_read(&heap_work);
    hook_target_finish(work->hook);
    if (heap_work.heap.looks_damaged && !(request->heap_flags & HEAP_LAST_TRY))
        return send_text(work, DUMP_RECORD_AGAIN, "");
    const char *problem = heap_job_analyse(&heap_work);
    if (problem)
        return send_text(work, DUMP_RECORD_ERROR, problem);
    if (request->heap_flags & HEAP_WITH_GRAPH)
        heap_job_add_graph(&heap_work, &work->delivery.view, &work->delivery.rendered);
    return send_report(work);
}

bool requester_job_run(struct hook_job *work)
{
    struct job *job = &work->job;
    struct wire_dump_request request;
    if (!target_read(job->target, job->target->context.subject.address, &request, sizeof request))
        return false;
    request.thread[sizeof request.thread - 1] = '\0';
    request.options[sizeof request.options - 1] = '\0';
    obey_requester(&job->options, request.options);
    job->capture.selector = *request.thread ? request.thread : NULL;

    hook_job_prepare(work);
    job_capture(job);
    job_describe_registers(job);
    if (request.kind == WIRE_KIND_HEAP)
        return answer_about_heap(work, &request);
    hook_target_finish(work->hook);
    if (!job->report.thread_count)
        return send_text(work, DUMP_RECORD_ERROR, "it has no such thread");

    return send_report(work);
}
