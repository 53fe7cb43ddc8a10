#include "backtracer/crash_job.h"

#include <errno.h>
#include <string.h>

#include "backtracer/capture/capture.h"
#include "backtracer/capture/hook_options.h"
#include "backtracer/diagnosis/diagnosis.h"
#include "backtracer/render/json.h"
#include "backtracer/render/output.h"
#include "backtracer/render/text.h"
#include "backtracer/report/attempt.h"
#include "backtracer/symbols/symbolizer.h"
#include "backtracer/util/memory_budget.h"
#include "protocol/option_parser.h"

/* Each stage may use this much of the time that is left when it starts. */
enum {
    CAPTURE_PERCENT = 60,
    SYMBOLS_PERCENT = 80
};

/* A finished report is worth waiting for a slow reader, for as long as the hook will wait for us.
 */
enum {
    OUTPUT_GRACE_MS = 600
};

struct job {
    struct hook_target *hook;
    struct options options; /* as given; a view has them resolved */
    struct deadline deadline;
    struct deadline output_deadline;
    struct memory_budget memory;
    uint64_t rendering_reserve; /* of `memory` */
    struct report report;
    struct view view;
    struct symbolizer *symbolizer;

    int output;
    struct buffer rendered;
    size_t written; /* of `rendered` */
};

static void read_context(void *argument)
{
    struct job *job = argument;
    hook_options_read(&job->options, &job->hook->target, &job->report);
    hook_options_adopt_environment(&job->hook->target, &job->report.arena);
    capture_facts(&job->report, &job->hook->target.context);
}

static void set_memory_budget(void *argument)
{
    struct job *job = argument;
    job->memory = memory_budget_for(job->options.max_memory);
}

static void set_deadlines(struct job *job)
{
    int64_t start = job->hook->target.context.monotonic_ns;
    int64_t allowed_ms = job->options.deadline_ms;
    job->deadline = deadline_after(start, allowed_ms);
    job->output_deadline =
        allowed_ms < 0 ? DEADLINE_NEVER : deadline_after(start, allowed_ms + OUTPUT_GRACE_MS);
    job->hook->deadline = job->output_deadline;
}

/* Before the workers are forked, or each would inherit the caches. */
static void shrink_capture(void *capture)
{
    capture_shrink(capture);
}

static void start_symbols(void *argument)
{
    struct job *job = argument;
    struct symbol_settings settings =
        symbol_settings_for(&job->options, deadline_share(job->deadline, SYMBOLS_PERCENT));
    settings.memory_budget = memory_budget_left(job->memory, job->rendering_reserve);
    job->symbolizer = symbolizer_create(&job->report, &settings);
}

static void describe_registers(void *argument)
{
    diagnosis_describe_registers(argument);
}

static void diagnose(void *argument)
{
    diagnosis_run(argument);
}

static void await_first_thread(void *argument)
{
    struct job *job = argument;
    if (job->symbolizer && job->report.thread_count)
        symbolizer_wait_for(job->symbolizer, &job->report.threads[0]->stack);
}

static void await_all(void *argument)
{
    struct job *job = argument;
    if (job->symbolizer)
        symbolizer_wait_for_all(job->symbolizer);
}

static void render_headline(void *argument)
{
    struct job *job = argument;
    text_render_headline(&job->view, &job->rendered);
}

static void render_opening(void *argument)
{
    struct job *job = argument;
    text_render_opening(&job->view, &job->rendered);
}

static void render_rest(void *argument)
{
    struct job *job = argument;
    job->report.elapsed_ms = (monotonic_ns() - job->hook->target.context.monotonic_ns) / NS_PER_MS;
    if (job->options.format == FORMAT_JSON)
        json_render(&job->view, &job->rendered);
    else
        text_render_rest(&job->view, &job->rendered);
}

/* A part that fails is tried again with less in it. No half of a part is ever written. */
static bool render(struct job *job, void (*part)(void *argument))
{
    size_t start = job->rendered.length;
    for (int attempt = 0; attempt < 2; attempt++) {
        if (report_attempt(&job->report, "rendering the report", part, job))
            return true;
        buffer_truncate(&job->rendered, start);
        job->view.options.threads = THREADS_CRASHED;
    }
    return false;
}

/* If the chosen output fails, stderr gets the whole report from its start. */
static void flush(struct job *job)
{
    const char *text = buffer_text(&job->rendered);
    int error = output_write(job->output, text + job->written, job->rendered.length - job->written,
                             job->output_deadline);
    job->written = job->rendered.length;
    if (!error || job->output == STDERR_FILENO ||
        option_stream(job->options.output_to) == STDERR_FILENO)
        return;
    job->output = STDERR_FILENO;
    output_write(job->output, text, job->rendered.length, job->output_deadline);
    report_note(&job->report, "output-failed", "cannot write to %s: %s", job->options.output_to,
                strerror(error));
}

static bool write_report(struct job *job, struct capture *capture)
{
    report_attempt(&job->report, "looking up symbols", start_symbols, job);
    report_attempt(&job->report, "describing the registers", describe_registers, capture);
    report_attempt(&job->report, "looking up symbols", await_first_thread, job);
    capture_attempt(capture, "finding the cause", diagnose, capture);
    if (job->options.format == FORMAT_TEXT) {
        render(job, render_headline);
        if (job->hook->target.context.flags & WIRE_HEADLINE_WRITTEN)
            job->written = job->rendered.length;
        render(job, render_opening);
        flush(job);
    }
    report_attempt(&job->report, "looking up symbols", await_all, job);
    if (!render(job, render_rest))
        return false;
    flush(job);
    return true;
}

bool crash_job_run(struct hook_target *hook)
{
    struct job job = {.hook = hook, .output = hook->output};
    options_init(&job.options);
    bool reported = report_attempt(&job.report, "reading the crash context", read_context, &job);
    job.view = view_for(&job.report, &job.options, job.options.format, job.output);
    set_deadlines(&job);
    report_attempt(&job.report, "reading the memory limit", set_memory_budget, &job);

    struct capture capture = {
        .report = &job.report,
        .options = &job.view.options,
        .deadline = deadline_share(job.deadline, CAPTURE_PERCENT),
        .memory_left = memory_budget_left(job.memory, 0) / 2, /* the rest is for symbols */
    };
    if (reported) {
        capture_run(&capture, &hook->target);
        job.view.has_unlisted_threads = capture.records.count > job.report.thread_count;
        job.rendering_reserve = capture.rendered_size;
        report_attempt(&job.report, "freeing the caches", shrink_capture, &capture);
        reported = write_report(&job, &capture);
    }
    if (reported)
        hook_target_finish(hook);

    if (job.symbolizer)
        symbolizer_destroy(job.symbolizer);
    capture_deinit(&capture);
    buffer_deinit(&job.rendered);
    report_deinit(&job.report);
    return reported;
}
