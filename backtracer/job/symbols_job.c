/* Addresses that the process captured itself. It is let go once their images are known. */
#include "backtracer/job/hook_job.h"

#include "backtracer/output/output.h"
#include "backtracer/output/text/stack.h"

struct listing {
    struct hook_job *work;
    struct stack *stack;
    bool is_whole;
};

static void read_frames(void *argument)
{
    struct listing *listing = argument;
    struct job *job = &listing->work->job;
    struct process *process = &job->capture.process;
    struct wire_span subject = job->target->context.subject;
    listing->stack = &report_add_thread(&job->report, job->target->context.tid, "")->stack;

    for (uint64_t at = 0, address; at < subject.size; at += sizeof address) {
        if (listing->stack->count == WIRE_SYMBOLS_MAX ||
            !page_cache_read_word(process->memory, subject.address + at, &address))
            return;
        capture_push_address(&job->capture, listing->stack, address);
    }
    listing->is_whole = true;
}

static void render(void *argument)
{
    const struct listing *listing = argument;
    struct delivery *delivery = &listing->work->delivery;
    CLEANUP(text_cells_deinit) struct text_cells cells;
    text_cells_init(&cells, &delivery->view);
    text_stack_render(&cells, listing->stack, false, &delivery->rendered);
}

bool symbols_job_run(struct hook_job *work)
{
    struct job *job = &work->job;
    job->options.format = FORMAT_TEXT;
    job->options.preset = PRESET_FULL;
    job->options.color = WHEN_NO;
    job->options.limit = OPTION_UNLIMITED;
    hook_job_prepare(work);

    struct listing listing = {work};
    job->capture.memory_left = memory_budget_left(job->memory, 0) / 2;
    if (!capture_open(&job->capture, job->target) ||
        !notes_attempt(&job->report.notes, "reading the frames", read_frames, &listing))
        return false;
    hook_target_finish(work->hook);
    if (!listing.is_whole)
        return false;

    job_start_symbols(job);
    job_await_symbols(job);
    return notes_attempt(&job->report.notes, "rendering the frames", render, &listing) &&
           output_write(work->hook->output, &work->delivery.rendered, &(size_t){0},
                        work->hook->deadline) == 0;
}
