#include "backtracer/reporter.h"

#include <errno.h>
#include <signal.h>

#include "backtracer/base/options/option_help.h"
#include "backtracer/output/destinations/output.h"
#include "backtracer/output/text/stack.h"
#include "backtracer/prompt/prompt.h"
#include "backtracer/target/environment.h"
#include "backtracer/target/hook_data.h"

/* A finished report is worth waiting for a slow reader, as long as the hook will wait for us. */
enum {
    OUTPUT_GRACE_MS = 600
};

void reporter_reset_signals(void)
{
    static const int wanted[] = {SIGALRM, SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT};
    sigset_t blocked;
    sigfillset(&blocked);
    for (size_t i = 0; i < COUNT_OF(wanted); i++)
        sigdelset(&blocked, wanted[i]);
    pthread_sigmask(SIG_SETMASK, &blocked, NULL);
    signal(SIGCHLD, SIG_DFL);
}

static void read_options(void *argument)
{
    struct pipeline *pipeline = argument;
    hook_data_read_options(&pipeline->options, pipeline->target, &pipeline->report.arena,
                           &pipeline->report.notes);
    const char *unfit = option_help_unfit_format(&pipeline->options);
    if (unfit) {
        pipeline->options.format = FORMAT_TEXT; /* as the hook has taken it */
        notes_add(&pipeline->report.notes, NOTE_BAD_OPTION, "ignored in INQUEST: %s", unfit);
    }
    const struct options *options = &pipeline->options;
    if (options->supervise || options->memory_alarm.bytes || options->memory_alarm.share)
        notes_add(&pipeline->report.notes, NOTE_BAD_OPTION,
                  "ignored in INQUEST: supervise and memory-alarm work only under 'inquest run'");
    if (options->track_allocations)
        notes_add(&pipeline->report.notes, NOTE_BAD_OPTION,
                  "ignored in INQUEST: track-allocations works only under 'inquest run'");
    if (!pipeline->target->is_foreign)
        environment_adopt_saved(pipeline->target, NULL);
}

bool reporter_init(struct reporter *reporter, struct hook_target *hook)
{
    *reporter = (struct reporter){hook};
    for (int sink = 0; sink < SINK_COUNT; sink++)
        reporter->held_sinks[sink] = -ENOENT;
    pipeline_init(&reporter->pipeline, &hook->target);
    return notes_attempt(&reporter->pipeline.report.notes, "reading the options", read_options,
                         &reporter->pipeline);
}

void reporter_deinit(struct reporter *reporter)
{
    for (int sink = 0; sink < SINK_COUNT; sink++)
        close_fd_at(&reporter->held_sinks[sink]);
    delivery_deinit(&reporter->delivery);
    pipeline_deinit(&reporter->pipeline);
}

static int open_sink(void *argument, enum sink sink)
{
    struct reporter *reporter = argument;
    return reporter->pipeline.report.kind == REPORT_CRASH
               ? hook_target_open_sink(reporter->hook, sink)
               : take_fd(&reporter->held_sinks[sink]);
}

static void release(void *argument)
{
    struct reporter *reporter = argument;
    for (int sink = 0; sink < SINK_COUNT; sink++) {
        if (reporter->delivery.sinks & 1U << sink)
            reporter->held_sinks[sink] = hook_target_open_sink(reporter->hook, sink);
    }
    hook_target_finish(reporter->hook);
}

static void begin_delivery(void *argument)
{
    struct reporter *reporter = argument;
    const struct pipeline *pipeline = &reporter->pipeline;
    reporter->delivery.view.has_unlisted_threads =
        pipeline->report.kind == REPORT_CRASH &&
        pipeline->snapshot.threads.count > pipeline->report.thread_count;
    delivery_begin(&reporter->delivery);
}

void reporter_prepare(struct reporter *reporter)
{
    struct hook_target *hook = reporter->hook;
    struct pipeline *pipeline = &reporter->pipeline;
    const struct event *event = &hook->target.event;
    int64_t allowed_ms = hook->deadline_ms ? hook->deadline_ms : pipeline->options.deadline_ms;
    pipeline->deadline = deadline_after(event->monotonic_ns, allowed_ms);
    hook->deadline = allowed_ms < 0
                         ? DEADLINE_NEVER
                         : deadline_after(event->monotonic_ns, allowed_ms + OUTPUT_GRACE_MS);

    bool is_crash = event->kind == EVENT_CRASH;
    bool is_to_outputs = hook->audience == AUDIENCE_OUTPUTS && event->kind != EVENT_JOURNAL &&
                         event->kind != EVENT_ADDRESSES;
    unsigned sinks = is_crash ? CRASH_SINKS : LIVE_SINKS;
    reporter->delivery = (struct delivery){
        .report = &pipeline->report,
        .options = &pipeline->options,
        .output = hook->output,
        .output_failed = hook->target.hook.output_error,
        .headline_is_out = hook->headline_is_out,
        .has_no_stderr = !is_to_outputs,
        .started_ns = event->monotonic_ns,
        .deadline = hook->deadline,
        .sinks = is_to_outputs ? sinks : 0,
        .open_sink = open_sink,
        .owner = reporter,
    };
    delivery_init(&reporter->delivery);
    pipeline->needs = delivery_needs(&reporter->delivery);
    /* A crashed process stays at our service until the report is out. */
    pipeline->release = is_crash ? NULL : release;
    pipeline->take_opening = begin_delivery;
    pipeline->owner = reporter;
}

bool reporter_deliver(struct reporter *reporter)
{
    if (pipeline_run(&reporter->pipeline))
        return false;
    if (reporter->pipeline.report.kind != REPORT_CRASH)
        begin_delivery(reporter);
    return delivery_finish(&reporter->delivery);
}

void reporter_write_memory_files(struct reporter *reporter)
{
    struct pipeline *pipeline = &reporter->pipeline;
    if (reporter->delivery.open_memory_files)
        hook_target_mark_reported(reporter->hook);
    delivery_write_memory_files(&reporter->delivery, &pipeline->snapshot, pipeline->memory,
                                pipeline->deadline);
}

static bool report_crash(struct reporter *reporter)
{
    struct pipeline *pipeline = &reporter->pipeline;
    bool has_prompt = prompt_is_wanted(&pipeline->options, reporter->hook->output);
    if (has_prompt)
        prompt_add_needs(&pipeline->needs);
    if (!reporter_deliver(reporter))
        return false;
    reporter_write_memory_files(reporter);
    AUTO_CLOSE int terminal = has_prompt ? hook_target_pause(reporter->hook) : -1;
    if (terminal >= 0)
        prompt_offer(terminal, &pipeline->inspection, &pipeline->options, pipeline->memory);
    hook_target_finish(reporter->hook);
    return true;
}

/* The caller gets every frame, as plain text, whatever the options say of reports. */
static void render_addresses(void *argument)
{
    struct delivery *delivery = argument;
    struct view view = delivery_full_view(delivery, FORMAT_TEXT);
    view.width = delivery->view.width;
    view.options.color = WHEN_NO;
    view.options.limit = OPTION_UNLIMITED;
    CLEANUP(text_cells_deinit) struct text_cells cells;
    text_cells_init(&cells, &view);
    text_stack_render(&cells, &delivery->report->threads[0]->stack, false, &delivery->rendered);
}

static bool list_addresses(struct reporter *reporter)
{
    struct delivery *delivery = &reporter->delivery;
    return !pipeline_run(&reporter->pipeline) &&
           notes_attempt(&delivery->report->notes, "rendering the frames", render_addresses,
                         delivery) &&
           output_write(delivery->output, &delivery->rendered, &(size_t){0}, delivery->deadline) ==
               0;
}

bool reporter_serve(struct hook_target *hook)
{
    CLEANUP(reporter_deinit) struct reporter reporter;
    if (!reporter_init(&reporter, hook))
        return false;
    if (hook->audience == AUDIENCE_REQUESTER)
        return reporter_answer(&reporter);
    reporter_prepare(&reporter);
    if (hook->target.event.kind == EVENT_CRASH)
        return report_crash(&reporter);
    if (hook->target.event.kind == EVENT_ADDRESSES)
        return list_addresses(&reporter);
    return reporter_deliver(&reporter) && !reporter.delivery.error;
}
