#include "backtracer/output/text/outline.h"

#include <fnmatch.h>
#include <signal.h>
#include <string.h>

#include "backtracer/base/alloc.h"
#include "backtracer/report/identity/culprit.h"
#include "backtracer/report/recursion.h"
#include "backtracer/report/script_frames.h"
#include "backtracer/report/variables.h"

enum {
    USUAL_ROWS_MAX = 128
};

/* A fold has to save more than the row that it takes. */
enum {
    FOLDED_FRAMES_MIN = 2,
    FOLDED_TURNS_MIN = 4
};

static bool is_named(const struct outline_row *row, const char *pattern)
{
    return row->call.function && fnmatch(pattern, row->call.function, 0) == 0;
}

static bool is_in_libc(const struct outline_row *row)
{
    const struct report_image *image = row->site->script ? NULL : row->site->image;
    enum code_owner owner = code_owner_of_image(image ? image->path : NULL);
    return owner == OWNER_LIBC || owner == OWNER_LIBC_PART || owner == OWNER_LOADER;
}

/* The C library's other frames at the base of a stack, such as exit(), are worth seeing. */
static bool is_start_up(const struct outline_row *row)
{
    return row->is_runtime && !row->site->script && row->trust <= TRUST_CFI &&
           (!is_in_libc(row) || !row->call.function || is_named(row, "__libc_start_*") ||
            is_named(row, "start_thread") || is_named(row, "*clone") || is_named(row, "*clone3"));
}

static const char *public_name(const char *function)
{
    static const char *const marks[] = {"GI_", "libc_"};
    for (size_t i = 0; i < COUNT_OF(marks); i++) {
        function += strspn(function, "_");
        if (strncmp(function, marks[i], strlen(marks[i])) == 0)
            function += strlen(marks[i]);
    }
    return function;
}

/* The compiler splits a function such as read() in two, and inlines one half into the other. */
static bool is_half_of(const struct outline_row *inner, const struct outline_row *outer)
{
    return inner->inlined && outer->is_runtime && inner->call.function && outer->call.function &&
           strcmp(public_name(inner->call.function), public_name(outer->call.function)) == 0 &&
           is_in_libc(outer);
}

static void add_row(struct outline *outline, struct outline_row row)
{
    outline->rows = alloc_grow(outline->rows, &outline->capacity, outline->count + 1, sizeof row);
    outline->rows[outline->count++] = row;
}

static bool is_run_by(const struct outline_row *script, const struct outline_row *row)
{
    return script && script->kind == ROW_FRAME && script->site->script &&
           script->site->address == row->site->address;
}

static void add_frame(struct outline *outline, const struct stack *stack, const struct frame *frame,
                      bool has_scripts)
{
    struct outline_row row = {
        .count = 1,
        .trust = frame->trust,
        .site = frame->site,
        .call = *frame_call(frame),
        .variables = variables_of(stack, frame),
        .inlined = frame->inlined,
        .is_fault = frame->is_fault,
        .follows_gap = frame->follows_gap,
        .is_tail_call = frame->is_tail_call,
        .is_culprit = frame == outline->culprit,
        .is_own = culprit_is_programs_own(stack, frame, has_scripts),
        .is_runtime = culprit_is_runtime(stack, frame, has_scripts),
        .is_evaluator = has_scripts && culprit_is_evaluator(stack, frame),
    };
    struct outline_row *callee = outline->count ? &outline->rows[outline->count - 1] : NULL;
    if (callee && is_half_of(callee, &row)) {
        callee->call.function = row.call.function;
        callee->inlined = row.inlined;
    } else {
        add_row(outline, row);
    }
}

/* A recursion that has been found, in the numbers of the frame walk. */
struct cycle {
    size_t first_row;
    size_t second_turn;
    size_t end;
    size_t further_turns;
    enum frame_trust trust;
};

/* A turn with values of its own is no repeat of the one before. */
static size_t count_like_turns(const struct view *view, const struct stack *stack,
                               const struct frame *first, struct recursion recursion)
{
    size_t length = stack->variable_list_count ? recursion.period * recursion.repeats : 0;
    for (size_t i = recursion.period; i < length; i++) {
        if (!variable_lists_match(variables_of(stack, first + i - recursion.period),
                                  variables_of(stack, first + i), view->options.variables))
            return i / recursion.period;
    }
    return recursion.repeats;
}

/* This is asked at every frame, and nearly always rules a fold out. */
static bool may_recur(const struct frame *frames, size_t count)
{
    for (size_t period = 1; period <= count / FOLDED_TURNS_MIN; period++) {
        size_t turn = 1;
        while (turn < FOLDED_TURNS_MIN &&
               frames[turn * period].site->address == frames[0].site->address)
            turn++;
        if (turn == FOLDED_TURNS_MIN || period > RECURSION_PERIOD_MAX)
            return true;
    }
    return false;
}

static struct cycle cycle_at(const struct view *view, const struct stack *stack,
                             const struct shown_frame *shown, size_t row)
{
    size_t start = (size_t)(shown->frame - stack->frames);
    if (!may_recur(shown->frame, stack->count - start))
        return (struct cycle){0};
    /* Or each frame with values of its own would measure all the rest of an overflow. */
    struct stack near = *stack;
    near.count = MIN(stack->count, start + (size_t)FOLDED_TURNS_MIN * RECURSION_PERIOD_MAX);
    if (variables_of(stack, shown->frame) &&
        count_like_turns(view, stack, shown->frame, recursion_at(&near, start)) < FOLDED_TURNS_MIN)
        return (struct cycle){0};
    struct recursion recursion = recursion_at(stack, start);
    recursion.repeats = count_like_turns(view, stack, shown->frame, recursion);
    if (recursion.repeats < FOLDED_TURNS_MIN)
        return (struct cycle){0};

    size_t length = recursion.period * recursion.repeats;
    struct cycle cycle = {row, shown->number + recursion.period, shown->number + length,
                          recursion.repeats - 1};
    for (size_t i = 0; i < length; i++)
        cycle.trust = MAX(cycle.trust, shown->frame[i].trust);
    return cycle;
}

static void add_rows(struct outline *outline, const struct view *view, const struct stack *stack)
{
    bool has_scripts = script_frames_find(stack, 0) < stack->count;
    outline->rows = alloc_grow(NULL, &outline->capacity, MIN(stack->count, USUAL_ROWS_MAX),
                               sizeof *outline->rows);
    struct cycle cycle = {0};
    size_t next = 0; /* the first frame that no row stands for */
    struct frame_walk walk;
    view_walk(view, stack, &walk);
    for (struct shown_frame shown; frame_walk_next(&walk, &shown);) {
        if (next == cycle.second_turn && next < cycle.end) {
            size_t period = outline->count - cycle.first_row;
            add_row(outline,
                    (struct outline_row){ROW_REPEATS, .count = cycle.further_turns * period,
                                         .period = period, .trust = cycle.trust});
            next = cycle.end;
        }
        size_t end = walk.number;
        if (end <= next)
            continue;
        if (shown.omitted) {
            add_row(outline, (struct outline_row){ROW_OMITTED, .count = end - next});
            cycle = (struct cycle){0};
        } else if (!shown.frame->is_gap) {
            if (next >= cycle.end)
                cycle = cycle_at(view, stack, &shown, outline->count);
            add_frame(outline, stack, shown.frame, has_scripts);
        }
        next = end;
    }
}

/* Moves rows [first, end) to the end of the `kept` ones, as one row if that saves enough. */
static void keep_folded(struct outline *kept, size_t first, size_t end, enum row_kind kind)
{
    struct outline_row *rows = kept->rows;
    if (end - first < FOLDED_FRAMES_MIN) {
        memmove(rows + kept->count, rows + first, (end - first) * sizeof *rows);
        kept->count += end - first;
        return;
    }
    struct outline_row folded = {kind};
    for (size_t i = first; i < end; i++) {
        folded.count += rows[i].count;
        folded.trust = MAX(folded.trust, rows[i].trust);
    }
    rows[kept->count++] = folded;
}

/* Where the thread is, or where it crashed, stays. So does a function that native code called. */
static bool may_fold_evaluator(const struct outline *outline, size_t i)
{
    const struct outline_row *row = &outline->rows[i];
    bool is_called = i + 1 < outline->count && row[1].kind == ROW_FRAME && !row[1].is_runtime &&
                     !row[1].site->script;
    return row->is_evaluator && i && !row->is_fault && !row->follows_gap && !is_called;
}

/* Tail calls that were lost among frames that fold would read as a hole in the script's stack. */
static void drop_evaluator_gaps(struct outline *outline)
{
    for (size_t i = 2; i < outline->count; i++) {
        struct outline_row *row = &outline->rows[i];
        if (row->follows_gap && row->trust == TRUST_CFI && row[-1].is_evaluator &&
            (row->is_evaluator || row->site->script))
            row->follows_gap = false;
    }
}

static void fold_evaluator(struct outline *outline)
{
    drop_evaluator_gaps(outline);
    struct outline_row *rows = outline->rows;
    struct outline kept = {rows, .capacity = outline->capacity};
    for (size_t first = 0, end; first < outline->count; first = end) {
        for (end = first; end < outline->count && may_fold_evaluator(outline, end);)
            end++;
        if (end == first) {
            rows[kept.count++] = rows[end++];
            continue;
        }
        /* Where each function has a machine frame, every other row would be a fold. */
        struct outline_row *callee = &rows[kept.count - 1];
        if (end - first == 1 && is_run_by(callee, &rows[first]))
            callee->count++;
        else
            keep_folded(&kept, first, end, ROW_EVALUATOR);
    }
    *outline = kept;
}

/* The function that the program called stays: it tells a failed free() from a throw. */
static bool is_inside_runtime(const struct outline_row *row)
{
    return row[0].is_runtime && row[1].is_runtime && !row[0].site->script && !row[1].site->script &&
           !row[0].site->is_signal_return && !row[1].site->is_signal_return && !row[0].is_fault &&
           !row[1].is_fault && !row[0].follows_gap;
}

static void fold_runtime(struct outline *outline, bool is_aborting)
{
    size_t own = outline_first_own(outline);
    if (own == outline->count)
        return;
    struct outline_row *rows = outline->rows;
    size_t base = outline->count;
    while (is_start_up(&rows[base - 1]))
        base--;

    struct outline kept = {rows, .capacity = outline->capacity};
    for (size_t first = 0, end = 0; first < base; first = ++end) {
        /* Where a fault is inside the runtime, every frame down to it matters. */
        while (end + 1 < base && (first > own || (!first && is_aborting)) &&
               is_inside_runtime(&rows[end]))
            end++;
        keep_folded(&kept, first, end, first ? ROW_RUNTIME : ROW_ABORTING);
        rows[kept.count++] = rows[end];
    }
    keep_folded(&kept, base, outline->count, ROW_START_UP);
    *outline = kept;
}

void outline_init(struct outline *outline, const struct view *view, const struct stack *stack)
{
    const struct report *report = view->report;
    *outline = (struct outline){.culprit = stack_culprit(stack)};
    add_rows(outline, view, stack);
    if (view->options.preset != PRESET_FULL) {
        bool is_crashed = report->thread_count && stack == &report->threads[0]->stack;
        fold_evaluator(outline);
        fold_runtime(outline,
                     is_crashed && report->signal.number == SIGABRT &&
                         (!report->signal.has_sender || report->signal.sender_pid == report->pid));
    }
    for (size_t i = 1; i < outline->count; i++)
        outline->rows[i].number = outline->rows[i - 1].number + outline->rows[i - 1].count;
}

void outline_deinit(struct outline *outline)
{
    free(outline->rows);
}

size_t outline_first_own(const struct outline *outline)
{
    size_t i = 0;
    for (size_t row = 0; row < outline->count; row++)
        i = outline->rows[row].is_fault ? row : i;
    while (i < outline->count && !outline->rows[i].is_own)
        i++;
    return i;
}
