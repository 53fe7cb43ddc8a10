#include "backtracer/inspect/variables/passes.h"

#include "backtracer/inspect/variables/query.h"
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
    [QUERY_AT_LIMIT] = {NOTE_LIMIT, "some variables are left out: there are too many"},
    [QUERY_OUT_OF_TIME] = {NOTE_DEADLINE, "some variables are left out, for lack of time"},
    [QUERY_OUT_OF_MEMORY] = {NOTE_MEMORY, "some variables are left out, for lack of memory"},
    [QUERY_CRASHED] = {NOTE_STEP_FAILED, "some variables are left out: reading them crashed"},
    [QUERY_NO_READER] = {NOTE_STEP_FAILED, "the variables are left out: no process could be "
                                           "started to read them"},
};

static int compare_results(const void *a, const void *b)
{
    const struct query_result *first = a, *second = b;
    return COMPARE(variable_key_number(first->key), variable_key_number(second->key));
}

static void add_list(struct query *query, const struct query_result *first, size_t count)
{
    const struct query_frame *frame = &query->frames[first->key.frame];
    struct report *report = query->inspection->report;
    const struct machine_frame *found =
        machine_stack_at(&query->inspection->snapshot->selected[frame->thread].stack, frame->index);
    struct variable_list list = {report_find_site(report, found->pc, found->kind),
                                 (uint32_t)frame->index, first->key.depth,
                                 arena_alloc(query->arena, count * sizeof *list.all)};
    /* An optimiser may list a function's arguments after its locals. */
    for (int is_argument = 1; is_argument >= 0; is_argument--) {
        for (size_t i = 0; i < count; i++) {
            if (first[i].variable.is_argument == is_argument)
                list.all[list.count++] = first[i].variable;
        }
    }
    if (list.site)
        variables_add_list(&report->threads[frame->thread]->stack, query->arena, list);
}

static void add_lists(struct query *query)
{
    if (query->result_count)
        qsort(query->results, query->result_count, sizeof *query->results, compare_results);
    for (size_t first = 0, end = 0; first < query->result_count; first = end) {
        struct variable_key key = query->results[first].key;
        while (end < query->result_count && query->results[end].key.frame == key.frame &&
               query->results[end].key.depth == key.depth)
            end++;
        add_list(query, &query->results[first], end - first);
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

static bool add_shown_frames(struct query *query, size_t thread, int64_t limit)
{
    const struct inspection *inspection = query->inspection;
    size_t count = inspection->snapshot->selected[thread].stack.count;
    size_t weight = inspection->scripts ? EVALUATOR_FRAMES_PER_FRAME : 1;
    size_t inner = limit == OPTION_UNLIMITED ? count : MIN((size_t)limit, count) * weight;
    inner = MIN(inner, INNER_FRAMES_MAX);
    size_t top = MIN((size_t)inspection->options->top, count) * weight;
    return query_add_thread(query, thread, inner, less_or_zero(count, top));
}

static enum query_end read_threads(struct query *query, size_t first, size_t end, int64_t limit)
{
    bool has_room = true;
    for (size_t i = first; has_room && i < end && !deadline_passed(query->deadline); i++)
        has_room = add_shown_frames(query, i, limit);
    enum query_end outcome = query->frame_count ? query_run(query) : QUERY_FINISHED;
    for (size_t i = first; i < end; i++)
        query->inspection->report->threads[i]->stack.variable_list_count = 0;
    add_lists(query);
    for (size_t i = first; i < end; i++)
        drop_outdated(query->inspection, i);
    if (outcome == QUERY_FINISHED && !query->frame_count && deadline_passed(query->deadline))
        return QUERY_OUT_OF_TIME;
    return outcome == QUERY_FINISHED && !has_room ? QUERY_AT_LIMIT : outcome;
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
    CLEANUP(query_deinit)
    struct query query = {inspection, options->variables, deadline, memory, &report->arena};
    size_t count =
        report->kind == REPORT_DUMP ? report->thread_count : MIN(report->thread_count, 1);
    enum query_end end = read_threads(&query, 0, count, options->limit);
    if (end == QUERY_FINISHED)
        return;
    report->notes.incomplete = true;
    notes_add(&report->notes, shortfalls[end].code, "%s", shortfalls[end].text);
}

const char *variables_inspect_thread(struct inspection *inspection, size_t thread,
                                     struct deadline deadline, uint64_t memory)
{
    CLEANUP(query_deinit)
    struct query query = {inspection, VARIABLES_ALL, deadline, memory, &inspection->report->arena};
    return shortfalls[read_threads(&query, thread, thread + 1, OPTION_UNLIMITED)].text;
}

struct found_globals variables_inspect_globals(struct inspection *inspection, size_t thread,
                                               size_t index, const char *name,
                                               struct deadline deadline, uint64_t memory)
{
    struct arena *arena = &inspection->report->arena;
    CLEANUP(query_deinit)
    struct query query = {inspection, VARIABLES_ALL, deadline, memory, arena, .global = name};
    add_shown_frames(&query, thread, OPTION_UNLIMITED);
    enum query_end end = QUERY_FINISHED;
    for (int is_outer = 1; is_outer >= 0 && end == QUERY_FINISHED && !query.result_count;
         is_outer--) {
        for (size_t i = 0; i < query.frame_count; i++)
            query.frames[i].is_wanted = (query.frames[i].index >= index) == is_outer;
        end = query_run(&query);
    }
    struct found_globals found = {.shortfall = shortfalls[end].text};
    if (!query.result_count)
        return found;
    qsort(query.results, query.result_count, sizeof *query.results, compare_results);
    found.list.all = arena_alloc(arena, query.result_count * sizeof *found.list.all);
    for (size_t i = 0;
         i < query.result_count && query.results[i].key.frame == query.results->key.frame; i++)
        found.list.all[found.list.count++] = query.results[i].variable;
    return found;
}
