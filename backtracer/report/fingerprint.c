#include "backtracer/report/fingerprint.h"

#include <inttypes.h>
#include <string.h>

#include "backtracer/base/alloc.h"
#include "backtracer/report/fingerprint_marks.h"
#include "backtracer/report/script_frames.h"

enum {
    FUNCTIONS_USED = 3,
    NAMELESS_RUNTIME_MAX = 13, /* functions from a panic or a throw to abort() */
    START_UP_FRAMES_MAX = 2,   /* beneath Go's main or a thread's start function */
};

/*
 * The others depend on the CPU, the inliner and the debug packages, and are seldom the bug. Only
 * debug info shows a tail call.
 */
static bool counts(const struct frame *frame, enum code_owner owner)
{
    return frame->site->image && !frame->site->is_signal_return && !frame->is_tail_call &&
           !frame->site->script && frame_owner(frame) == owner;
}

static bool has_managed_frame(const struct stack *stack)
{
    for (size_t i = 0; i < MIN(stack->count, FRAMES_SEARCHED); i++) {
        if (frame_owner(&stack->frames[i]) == OWNER_MANAGED)
            return true;
    }
    return false;
}

/* A native method or a request's handler is also the outermost, but what the runtime chose. */
static bool is_callback(const struct stack *stack, size_t index)
{
    size_t beneath = 0;
    for (size_t i = index + 1; i < stack->count && beneath <= START_UP_FRAMES_MAX; i++) {
        const struct frame *frame = &stack->frames[i];
        beneath += frame->site->image ? !frame->inlined && !frame->is_tail_call : FRAMES_SEARCHED;
    }
    return beneath > START_UP_FRAMES_MAX && has_managed_frame(stack);
}

/* main, or a thread's start function: the same bug may be reached from either. */
static const struct frame *find_root(const struct stack *stack, size_t sound_count)
{
    /* The very last frame is _start or clone. */
    size_t end = stack->count;
    while (end && stack->frames[end - 1].is_gap)
        end--;
    for (size_t i = MIN(less_or_zero(end, 1), sound_count); i-- > 0;) {
        const struct frame *frame = &stack->frames[i];
        if ((!frame->inlined || frame[1].is_gap) && counts(frame, OWNER_PROGRAM))
            return frame->inlined || is_callback(stack, i) ? NULL : frame;
    }
    return NULL;
}

static bool handler_raised_it(const struct report *report)
{
    bool by_handler = false;
    for (size_t i = 0; i < report->notes.count; i++)
        by_handler |= report->notes.all[i].code == NOTE_PROGRAM_HANDLER;
    return by_handler;
}

/* A handler, or a runtime's way to abort, is the same for every bug that it reports. */
static size_t find_start(const struct report *report, const struct stack *stack)
{
    for (size_t i = stack->count; i-- > 0;) {
        if (stack->frames[i].is_fault)
            return i;
    }
    /* A report that was stored before frames had that flag. */
    size_t searched = handler_raised_it(report) ? MIN(stack->count, FRAMES_SEARCHED) : 0;
    while (searched && !stack->frames[searched - 1].site->is_signal_return)
        searched--;
    return searched;
}

/*
 * Whether a stack goes on beyond generated code depends on what that publishes, and its callers say
 * little about a bug in what it calls. A chain of frame pointers is always there to follow.
 */
static size_t find_end(const struct stack *stack, size_t start)
{
    bool has_own = false;
    for (size_t i = start; i + 1 < MIN(stack->count, start + FRAMES_SEARCHED); i++) {
        const struct frame *frame = &stack->frames[i];
        if (has_own && !frame->site->image && !frame->is_gap &&
            frame[1].trust != TRUST_FRAME_POINTER && !has_managed_frame(stack))
            return i + 1;
        has_own |= counts(frame, OWNER_PROGRAM);
    }
    return stack->count;
}

static bool is_deliberate(enum cause_kind kind)
{
    return kind == CAUSE_ABORT || kind == CAUSE_TRAP || kind == CAUSE_ILLEGAL_INSTRUCTION ||
           kind == CAUSE_UNCAUGHT_EXCEPTION || kind == CAUSE_OUT_OF_MEMORY;
}

/* Only where it would take all the room: with less, a value already tells bugs apart. */
static size_t pass_fatal_call(const struct stack *stack, size_t start, enum code_owner owner)
{
    size_t own = 0;
    size_t beneath = start;
    for (size_t i = start; i < MIN(stack->count, FRAMES_SEARCHED); i++) {
        own += counts(&stack->frames[i], owner);
        if (own >= FUNCTIONS_USED && code_is_fatal_call(frame_call(&stack->frames[i])->function))
            beneath = i + 1;
    }
    return beneath;
}

/* A runtime that was linked in and stripped passes for the program, and ends every bug alike. */
static size_t functions_used(const struct report *report)
{
    if (report->cause.kind != CAUSE_PANIC && !report->exception.type)
        return FUNCTIONS_USED;
    const struct stack *stack = &report->threads[0]->stack;
    for (size_t i = find_start(report, stack), own = 0; i < stack->count; i++) {
        const struct frame *frame = &stack->frames[i];
        enum code_owner owner = frame_owner(frame);
        if (owner == OWNER_RUNTIME || owner == OWNER_MANAGED ||
            (owner == OWNER_PROGRAM && marks_name_of(frame)))
            break;
        if (owner == OWNER_PROGRAM && ++own == FUNCTIONS_USED)
            return FUNCTIONS_USED + NAMELESS_RUNTIME_MAX;
    }
    return FUNCTIONS_USED;
}

/* Each distinct function once, innermost first, so the depth of a recursion does not count. */
static void collect_marks(const struct report *report, enum code_owner owner, struct marks *marks)
{
    struct stack stack = report->threads[0]->stack;
    size_t start = find_start(report, &stack);
    if (is_deliberate(report->cause.kind))
        start = pass_fatal_call(&stack, start, owner);
    stack.count = find_end(&stack, start);
    bool is_overflow = report->cause.kind == CAUSE_STACK_OVERFLOW;
    size_t sound_count = stack_sound_count(&stack);
    const struct frame *root = find_root(&stack, sound_count);
    for (size_t i = start, number = 0; i < sound_count; i++) {
        const struct frame *frame = &stack.frames[i];
        if (number >= FRAMES_SEARCHED && (is_overflow || marks->count >= FUNCTIONS_USED))
            return;
        number += frame->is_tail_call ? 0 : frame_span(frame);
        if (counts(frame, owner) && !(frame == root && marks->count))
            marks_add(marks, frame);
        if (frame == root)
            return;
    }
}

/* Where the cycle is known, it need not fit twice into the frames that are searched. */
static bool collect_cycle(const struct stack *cycle, struct marks *marks)
{
    for (size_t i = 0; i < cycle->count; i++) {
        if (counts(&cycle->frames[i], OWNER_PROGRAM))
            marks_add(marks, &cycle->frames[i]);
    }
    marks_sort(marks);
    return marks->count;
}

static void choose_marks(const struct report *report, struct marks *marks)
{
    bool is_overflow = report->cause.kind == CAUSE_STACK_OVERFLOW;
    if (is_overflow && collect_cycle(&report->cause.overflow.cycle, marks))
        return;
    collect_marks(report, OWNER_PROGRAM, marks);
    /* A collector or a compiler can crash in more ways than one. */
    if (!marks->count)
        collect_marks(report, OWNER_MANAGED, marks);
    if (!is_overflow || !marks_keep_cycle(marks))
        marks->count = MIN(marks->count, functions_used(report));
}

static bool is_native_code_of_program(const struct frame *frame)
{
    return counts(frame, OWNER_PROGRAM) && !frame_is_evaluator(frame);
}

static void collect_native(const struct stack *stack, size_t start, size_t end, struct marks *marks)
{
    for (size_t i = start; i < end; i++) {
        if (is_native_code_of_program(&stack->frames[i]))
            marks_add(marks, &stack->frames[i]);
    }
}

static void collect_scripts(const struct stack *stack, size_t start, enum code_owner owner,
                            struct marks *marks)
{
    for (size_t i = start, seen = 0; i < stack->count && seen < FRAMES_SEARCHED; i++) {
        const struct frame *frame = &stack->frames[i];
        if (frame->site->script && frame_owner(frame) == owner) {
            marks_add(marks, frame);
            seen++;
        }
    }
}

/* The script's recursion, if it reaches the end of the stack; or else that of native code. */
static bool choose_mixed_cycle(const struct report *report, size_t start, struct marks *marks)
{
    const struct stack *stack = &report->threads[0]->stack, *cycle = &report->cause.overflow.cycle;
    if (script_frames_find(stack, start) < start + FRAMES_SEARCHED)
        collect_scripts(stack, start, OWNER_PROGRAM, marks);
    if (marks_keep_cycle(marks))
        return true;
    marks->count = 0;
    collect_native(cycle, 0, cycle->count, marks);
    marks_sort(marks);
    return marks->count;
}

/*
 * The bug is in the native code that a script called, if any of that is the program's. Otherwise it
 * is the script's. False for a stack with no script frames.
 */
static bool choose_mixed_marks(const struct report *report, struct marks *marks)
{
    const struct stack *stack = &report->threads[0]->stack;
    size_t start = find_start(report, stack);
    struct stack called = *stack;
    called.count = script_frames_find(stack, start);
    /* The limit may have cut them all from a stored report. */
    if (called.count == stack->count && report->fingerprint_basis != BASIS_OFFSETS_3)
        return false;
    bool is_overflow = report->cause.kind == CAUSE_STACK_OVERFLOW;
    if (is_overflow && choose_mixed_cycle(report, start, marks))
        return true;

    size_t first = start;
    if (is_deliberate(report->cause.kind))
        first = pass_fatal_call(&called, start, OWNER_PROGRAM);
    collect_native(stack, first, MIN(called.count, stack_sound_count(stack)), marks);
    size_t used = marks->count ? functions_used(report) : FUNCTIONS_USED;
    if (!marks->count)
        collect_scripts(stack, start, OWNER_PROGRAM, marks);
    if (!marks->count)
        collect_scripts(stack, start, OWNER_MANAGED, marks);
    if (!is_overflow || !marks_keep_cycle(marks))
        marks->count = MIN(marks->count, used);
    return marks->count;
}

/* Running out of memory counts as the way in which it ends, as it has in bases 1 and 2. */
static const char *kind_of(const struct report *report)
{
    enum cause_kind kind = report->cause.kind;
    if (kind == CAUSE_OUT_OF_MEMORY)
        kind = report->exception.type ? CAUSE_UNCAUGHT_EXCEPTION : CAUSE_ABORT;
    if (kind)
        return cause_kind_names[kind];
    return report->cause.other_kind ? report->cause.other_kind : report->stall.name;
}

/* glibc's message is "program: file:line: function: Assertion `x' failed." */
static const char *after_line_number(const char *message)
{
    for (const char *colon = message; (colon = strchr(colon, ':')); colon++) {
        size_t digits = strspn(colon + 1, "0123456789");
        if (digits && colon[1 + digits] == ':')
            return colon + 1 + digits;
    }
    return message;
}

void fingerprint_compute(struct report *report)
{
    const struct report_cause *cause = &report->cause;
    const char *kind = kind_of(report);
    if (!report->thread_count || !kind)
        return;
    struct marks marks = {0}, mixed = {0};
    choose_marks(report, &marks);
    bool is_mixed = choose_mixed_marks(report, &mixed) && !marks_are_equal(&marks, &mixed);
    if (is_mixed)
        marks = mixed;
    if (is_mixed && cause->kind)
        kind = cause_kind_names[cause->kind];

    bool is_overflow = cause->kind == CAUSE_STACK_OVERFLOW;
    uint64_t hash = fnv_add_text(FNV_OFFSET, kind);
    /* A Go program that exits after a panic would have aborted under GOTRACEBACK=crash. */
    bool has_exited =
        report->kind == REPORT_CRASH && !report->signal.number && !report->signal.name;
    hash = fnv_add_text(hash, has_exited ? "SIGABRT" : report->signal.name);
    hash = fnv_add_text(hash, is_overflow ? NULL : report_access_name(&report->signal));
    hash = fnv_add_text(hash, report->signal.syscall);
    hash = fnv_add_text(hash, report->exception.type);
    /* Any other message, such as a panic's, has the program's data in it. */
    if (cause->kind == CAUSE_ASSERTION && report->abort_message)
        hash = fnv_add_text(hash, after_line_number(report->abort_message));
    bool all_named = true;
    for (size_t i = 0; i < marks.count; i++) {
        hash = fnv_add_number(hash, marks.at[i].hash);
        all_named &= marks.at[i].has_name;
    }
    /* With no frame of its own to go by, at least keep different programs apart. */
    if (!marks.count)
        hash = fnv_add_text(hash, report->executable ? basename(report->executable) : NULL);
    report->fingerprint = arena_format(&report->arena, "%016" PRIx64, hash);
    if (is_mixed)
        report->fingerprint_basis = all_named ? BASIS_NAMES_3 : BASIS_OFFSETS_3;
    else
        report->fingerprint_basis = all_named ? BASIS_NAMES : BASIS_OFFSETS;
}
