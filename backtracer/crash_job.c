#include "backtracer/crash_job.h"

#include "backtracer/capture/capture.h"
#include "backtracer/capture/hook_options.h"
#include "backtracer/deliver/delivery.h"
#include "backtracer/diagnosis/diagnosis.h"
#include "backtracer/prompt/prompt.h"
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
    struct symbolizer *symbolizer;
    struct delivery delivery;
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

static int open_sink(void *hook, enum wire_sink sink)
{
    return hook_target_open_sink(hook, sink);
}

static void prepare_delivery(struct job *job)
{
    const struct crash_context *context = &job->hook->target.context;
    job->delivery = (struct delivery){
        .report = &job->report,
        .options = &job->options,
        .output = job->hook->output,
        .headline_is_out = context->flags & WIRE_HEADLINE_WRITTEN,
        .started_ns = context->monotonic_ns,
        .deadline = job->output_deadline,
        .open_sink = open_sink,
        .owner = job->hook,
    };
    delivery_init(&job->delivery);
}

static bool write_report(struct job *job, struct capture *capture)
{
    report_attempt(&job->report, "looking up symbols", start_symbols, job);
    report_attempt(&job->report, "describing the registers", describe_registers, capture);
    report_attempt(&job->report, "looking up symbols", await_first_thread, job);
    capture_attempt(capture, "finding the cause", diagnose, capture);
    delivery_begin(&job->delivery);
    report_attempt(&job->report, "looking up symbols", await_all, job);
    return delivery_finish(&job->delivery);
}

static void offer_prompt(struct job *job)
{
    AUTO_CLOSE int terminal = hook_target_pause(job->hook);
    if (terminal >= 0)
        prompt_offer(terminal, &job->hook->target, &job->report, &job->options);
}

bool crash_job_run(struct hook_target *hook)
{
    struct job job = {.hook = hook};
    options_init(&job.options);
    bool reported = report_attempt(&job.report, "reading the crash context", read_context, &job);
    set_deadlines(&job);
    report_attempt(&job.report, "reading the memory limit", set_memory_budget, &job);

    prepare_delivery(&job);
    struct options needs = delivery_needs(&job.delivery);
    bool has_prompt = prompt_is_wanted(&job.options, hook->output);
    if (has_prompt)
        prompt_add_needs(&needs);
    struct capture capture = {
        .report = &job.report,
        .options = &needs,
        .deadline = deadline_share(job.deadline, CAPTURE_PERCENT),
        .memory_left = memory_budget_left(job.memory, 0) / 2, /* the rest is for symbols */
    };
    if (reported) {
        capture_run(&capture, &hook->target);
        job.delivery.view.has_unlisted_threads = capture.records.count > job.report.thread_count;
        job.rendering_reserve = capture.rendered_size;
        report_attempt(&job.report, "freeing the caches", shrink_capture, &capture);
        reported = write_report(&job, &capture);
    }
    if (reported && has_prompt)
        offer_prompt(&job);
    if (reported)
        hook_target_finish(hook);

    if (job.symbolizer)
        symbolizer_destroy(job.symbolizer);
    capture_deinit(&capture);
    delivery_deinit(&job.delivery);
    report_deinit(&job.report);
    return reported;
}
