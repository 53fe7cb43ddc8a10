#include "backtracer/inspect/variables/passes.h"

#include "backtracer/inspect/variables/job.h"
#include "backtracer/target/sleepers.h"

enum {
    /* As frame_walk.c has it: `limit` shows this many of an interpreter's frames for one. */
    EVALUATOR_FRAMES_PER_FRAME = 8,
    INNER_FRAMES_MAX = 1024,
};

static const struct shortfall {
    enum note_code code;
    const char *text;
} shortfalls[] = {
    [JOB_AT_LIMIT] = {NOTE_LIMIT, "some variables are left out: there are too many"},
    [JOB_OUT_OF_TIME] = {NOTE_DEADLINE, "some variables are left out, for lack of time"},
    [JOB_OUT_OF_MEMORY] = {NOTE_MEMORY, "some variables are left out, for lack of memory"},
    [JOB_CRASHED] = {NOTE_STEP_FAILED, "some variables are left out: reading them crashed"},
    [JOB_NO_READER] = {NOTE_STEP_FAILED, "the variables are left out: no process could be "
                                         "started to read them"},
};

static int compare_results(const void *a, const void *b)
{
    const struct job_result *first = a, *second = b;
    return COMPARE(variable_key_number(first->key), variable_key_number(second->key));
}

static void add_list(struct job *job, const struct job_result *first, size_t count)
{
    const struct job_frame *frame = &job->frames[first->key.frame];
    struct report *report = job->inspection->report;
    const struct machine_frame *found =
        machine_stack_at(&job->inspection->snapshot->selected[frame->thread].stack, frame->index);
    struct variable_list list = {report_find_site(report, found->pc, found->kind),
                                 (uint32_t)frame->index, first->key.depth,
                                 arena_alloc(job->arena, count * sizeof *list.all)};
    /* An optimiser may list a function's arguments after its locals. */
    for (int is_argument = 1; is_argument >= 0; is_argument--) {
        for (size_t i = 0; i < count; i++) {
            if (first[i].variable.is_argument == is_argument)
                list.all[list.count++] = first[i].variable;
        }
    }
    if (list.site)
        variables_add_list(&report->threads[frame->thread]->stack, job->arena, list);
}

static void add_lists(struct job *job)
{
    if (job->result_count)
        qsort(job->results, job->result_count, sizeof *job->results, compare_results);
    for (size_t first = 0, end = 0; first < job->result_count; first = end) {
        struct variable_key key = job->results[first].key;
        while (end < job->result_count && job->results[end].key.frame == key.frame &&
               job->results[end].key.depth == key.depth)
            end++;
        add_list(job, &job->results[first], end - first);
    }
}

/* The stack of a thread that has woken since it was unwound holds other frames by now. */
static void drop_outdated(struct inspection *inspection, size_t index)
{
    const struct thread *thread = inspection->snapshot->selected[index].thread;
    struct stack *stack = &inspection->report->threads[index]->stack;
    if (thread->state == THREAD_STOPPED || !stack->variable_list_count ||
        !sleeper_has_woken(inspection->process->target, thread))
        return;
    stack->variable_list_count = 0;
    notes_add(&inspection->report->notes, NOTE_THREAD_NOT_STOPPED,
              "thread %d was left in a system call, and woke before its variables were read",
              thread->tid);
}

static bool add_shown_frames(struct job *job, size_t thread, int64_t limit)
{
    const struct inspection *inspection = job->inspection;
    size_t count = inspection->snapshot->selected[thread].stack.count;
    size_t weight = inspection->scripts ? EVALUATOR_FRAMES_PER_FRAME : 1;
    size_t inner = limit == OPTION_UNLIMITED ? count : MIN((size_t)limit, count) * weight;
    inner = MIN(inner, INNER_FRAMES_MAX);
    size_t top = MIN((size_t)inspection->options->top, count) * weight;
    return job_add_thread(job, thread, inner, less_or_zero(count, top));
}

static enum job_end read_threads(struct job *job, size_t first, size_t end, int64_t limit)
{
    bool has_room = true;
    for (size_t i = first; has_room && i < end && !deadline_passed(job->deadline); i++)
        has_room = add_shown_frames(job, i, limit);
    enum job_end outcome = job->frame_count ? job_run(job) : JOB_FINISHED;
    for (size_t i = first; i < end; i++)
        job->inspection->report->threads[i]->stack.variable_list_count = 0;
    add_lists(job);
    for (size_t i = first; i < end; i++)
        drop_outdated(job->inspection, i);
    if (outcome == JOB_FINISHED && !job->frame_count && deadline_passed(job->deadline))
        return JOB_OUT_OF_TIME;
    return outcome == JOB_FINISHED && !has_room ? JOB_AT_LIMIT : outcome;
}

void variables_inspect(struct inspection *inspection, struct deadline deadline, uint64_t memory)
{
    struct report *report = inspection->report;
    const struct options *options = inspection->options;
    if (options->symbolicate != SYMBOLICATE_FULL) {
        notes_add(&report->notes, NOTE_BAD_OPTION,
                  "variables are shown only with symbolicate=full");
        return;
    }
    CLEANUP(job_deinit)
    struct job job = {inspection, options->variables, deadline, memory, &report->arena};
    size_t count =
        report->kind == REPORT_DUMP ? report->thread_count : MIN(report->thread_count, 1);
    enum job_end end = read_threads(&job, 0, count, options->limit);
    if (end == JOB_FINISHED)
        return;
    report->notes.incomplete = true;
    notes_add(&report->notes, shortfalls[end].code, "%s", shortfalls[end].text);
}

const char *variables_inspect_thread(struct inspection *inspection, size_t thread,
                                     struct deadline deadline, uint64_t memory)
{
    CLEANUP(job_deinit)
    struct job job = {inspection, VARIABLES_ALL, deadline, memory, &inspection->report->arena};
    return shortfalls[read_threads(&job, thread, thread + 1, OPTION_UNLIMITED)].text;
}

struct variable variables_inspect_global(struct inspection *inspection, size_t thread,
                                         const char *name, struct deadline deadline,
                                         uint64_t memory)
{
    CLEANUP(job_deinit)
    struct job job = {inspection,    VARIABLES_ALL, deadline, memory, &inspection->report->arena,
                      .global = name};
    add_shown_frames(&job, thread, OPTION_UNLIMITED);
    job_run(&job);
    if (!job.result_count)
        return (struct variable){0};
    qsort(job.results, job.result_count, sizeof *job.results, compare_results);
    return job.results->variable;
}
