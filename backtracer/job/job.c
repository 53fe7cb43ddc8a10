#include "backtracer/job/job.h"

#include "backtracer/inspect/cause/diagnosis.h"
#include "backtracer/symbols/pool/symbolizer.h"
#include "protocol/option_parser.h"

/* Each stage may use this much of the time that is left when it starts. */
enum {
    CAPTURE_PERCENT = 60,
    SYMBOLS_PERCENT = 80
};

enum {
    CACHE_DIVISOR = 8 /* of the memory budget */
};

static void read_facts(void *argument)
{
    struct job *job = argument;
    capture_facts(&job->report, &job->target->context);
}

bool job_init(struct job *job, struct target *target)
{
    *job =
        (struct job){.target = target, .capture = {.report = &job->report, .options = &job->needs}};
    options_init(&job->options);
    return notes_attempt(&job->report.notes, "reading the crash context", read_facts, job);
}

void job_deinit(struct job *job)
{
    symbolizer_destroy(job->symbolizer);
    capture_deinit(&job->capture);
    report_deinit(&job->report);
}

static void set_memory_budget(void *argument)
{
    struct job *job = argument;
    job->memory = memory_budget_for(job->options.max_memory);
    job->target->cache_limit = MAX(1, memory_budget_left(job->memory, 0) / CACHE_DIVISOR);
    if (job->report.kind != REPORT_CRASH)
        memory_budget_enforce(job->memory);
}

void job_set_limits(struct job *job)
{
    const struct crash_context *context = &job->target->context;
    if (context->deadline_ms)
        job->options.deadline_ms = MIN(context->deadline_ms, UINT32_MAX);
    job->deadline = deadline_after(context->monotonic_ns, job->options.deadline_ms);
    notes_attempt(&job->report.notes, "reading the memory limit", set_memory_budget, job);
}

static void find_waits(void *capture)
{
    diagnosis_find_waits(capture);
}

void job_capture(struct job *job)
{
    job->capture.deadline = deadline_share(job->deadline, CAPTURE_PERCENT);
    job->capture.memory_left = memory_budget_left(job->memory, 0) / 2; /* the rest is for symbols */
    capture_run(&job->capture, job->target);
    notes_attempt(&job->report.notes, "looking for deadlocks", find_waits, &job->capture);
}

static void describe_registers(void *capture)
{
    diagnosis_describe_registers(capture);
}

void job_describe_registers(struct job *job)
{
    notes_attempt(&job->report.notes, "describing the registers", describe_registers,
                  &job->capture);
}

static void start_symbols(void *argument)
{
    struct job *job = argument;
    capture_shrink(&job->capture); /* or each worker would inherit its caches */
    struct symbol_settings settings =
        symbol_settings_for(&job->options, deadline_share(job->deadline, SYMBOLS_PERCENT));
    settings.memory_budget = memory_budget_left(job->memory, job->capture.rendered_size);
    job->symbolizer = symbolizer_create(&job->report, &settings);
}

void job_start_symbols(struct job *job)
{
    notes_attempt(&job->report.notes, "looking up symbols", start_symbols, job);
}

static void await_first_thread(void *argument)
{
    struct job *job = argument;
    symbolizer_wait_for(job->symbolizer, &job->report.threads[0]->stack);
}

void job_await_first_thread(struct job *job)
{
    if (job->symbolizer && job->report.thread_count)
        notes_attempt(&job->report.notes, "looking up symbols", await_first_thread, job);
}

static void await_all(void *symbolizer)
{
    symbolizer_wait_for_all(symbolizer);
}

void job_await_symbols(struct job *job)
{
    if (job->symbolizer)
        notes_attempt(&job->report.notes, "looking up symbols", await_all, job->symbolizer);
}
