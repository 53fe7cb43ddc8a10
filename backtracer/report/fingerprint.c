#include "backtracer/report/fingerprint.h"

#include <inttypes.h>
#include <string.h>

#include "backtracer/base/alloc.h"
#include "backtracer/report/fingerprint_name.h"

enum {
    FUNCTIONS_USED = 3,
    NAMELESS_RUNTIME_MAX = 13, /* functions from a panic or a throw to abort() */
    /* As many as the default limit keeps, so that a report that was read back gives the same. */
    FRAMES_SEARCHED = 47,
    START_UP_FRAMES_MAX = 2, /* beneath Go's main or a thread's start function */
};

#define FNV_OFFSET UINT64_C(0xcbf29ce484222325)
#define FNV_PRIME UINT64_C(0x100000001b3)

/* One of the program's own functions: its name, or failing that its place. */
struct mark {
    uint64_t hash;
    bool has_name;
    size_t count;
};

struct marks {
    struct mark at[FRAMES_SEARCHED];
    size_t count;
};

static uint64_t hash_text(uint64_t hash, const char *text)
{
    for (; text && *text; text++)
        hash = (hash ^ (unsigned char)*text) * FNV_PRIME;
    return hash * FNV_PRIME;
}

static uint64_t hash_number(uint64_t hash, uint64_t number)
{
    for (size_t i = 0; i < sizeof number; i++, number >>= 8)
        hash = (hash ^ (number & 0xff)) * FNV_PRIME;
    return hash;
}

/*
 * The others depend on the CPU, the inliner and the debug packages, and are seldom the bug. Only
 * debug info shows a tail call.
 */
static bool counts(const struct frame *frame, enum code_owner owner)
{
    return frame->site->image && !frame->site->is_signal_return && !frame->is_tail_call &&
           frame_owner(frame) == owner;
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

/* NULL if the frame must go by its place. */
static const char *name_of(const struct frame *frame)
{
    const struct source_call *call = frame_call(frame);
    /* A guess may stand for many functions, and for others in the next build. */
    if (call->is_name_guessed || !call->function)
        return NULL;
    /* Which of several folded functions gives the code its name is the linker's choice. */
    const char *name = call->function;
    const struct name_list *sharers = &frame->site->sharers;
    for (size_t i = 0; !frame->inlined && i < sharers->count; i++) {
        if (strcmp(sharers->names[i], name) < 0)
            name = sharers->names[i];
    }
    return name;
}

static void add_mark(struct marks *marks, const struct frame *frame)
{
    const struct site *site = frame->site;
    const char *name = name_of(frame);
    AUTO_FREE char *function = name ? fingerprint_name(frame_call(frame), name) : NULL;
    const char *image = site->image->build_id ? site->image->build_id : basename(site->image->path);
    uint64_t hash = function ? hash_text(FNV_OFFSET, function)
                             : hash_number(hash_text(FNV_OFFSET, image), site->offset);
    size_t i = 0;
    while (i < marks->count && marks->at[i].hash != hash)
        i++;
    if (i == COUNT_OF(marks->at))
        return;
    if (i == marks->count)
        marks->at[marks->count++] = (struct mark){hash, function};
    marks->at[i].count++;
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
            (owner == OWNER_PROGRAM && name_of(frame)))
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
            add_mark(marks, frame);
        if (frame == root)
            return;
    }
}

static int compare_marks(const void *left, const void *right)
{
    return COMPARE(((const struct mark *)left)->hash, ((const struct mark *)right)->hash);
}

/* A stack runs out anywhere in the cycle, or in something that it calls. The cycle is the bug. */
static bool keep_the_cycle(struct marks *marks)
{
    size_t kept = 0;
    for (size_t i = 0; i < marks->count; i++) {
        if (marks->at[i].count > 1)
            marks->at[kept++] = marks->at[i];
    }
    if (!kept)
        return false;
    marks->count = kept;
    qsort(marks->at, kept, sizeof *marks->at, compare_marks);
    return true;
}

/* Where the cycle is known, it need not fit twice into the frames that are searched. */
static bool collect_cycle(const struct stack *cycle, struct marks *marks)
{
    for (size_t i = 0; i < cycle->count; i++) {
        if (counts(&cycle->frames[i], OWNER_PROGRAM))
            add_mark(marks, &cycle->frames[i]);
    }
    qsort(marks->at, marks->count, sizeof *marks->at, compare_marks);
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
    if (!is_overflow || !keep_the_cycle(marks))
        marks->count = MIN(marks->count, functions_used(report));
}

/* Running out of memory counts as the way in which it ends, as it has in every basis. */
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
    struct marks marks = {0};
    choose_marks(report, &marks);

    bool is_overflow = cause->kind == CAUSE_STACK_OVERFLOW;
    uint64_t hash = hash_text(FNV_OFFSET, kind);
    hash = hash_text(hash, report->signal.name);
    hash = hash_text(hash, is_overflow ? NULL : report_access_name(&report->signal));
    hash = hash_text(hash, report->signal.syscall);
    hash = hash_text(hash, report->exception.type);
    /* Any other message, such as a panic's, has the program's data in it. */
    if (cause->kind == CAUSE_ASSERTION && report->abort_message)
        hash = hash_text(hash, after_line_number(report->abort_message));
    bool all_named = true;
    for (size_t i = 0; i < marks.count; i++) {
        hash = hash_number(hash, marks.at[i].hash);
        all_named &= marks.at[i].has_name;
    }
    /* With no frame of its own to go by, at least keep different programs apart. */
    if (!marks.count)
        hash = hash_text(hash, report->executable ? basename(report->executable) : NULL);
    report->fingerprint = arena_format(&report->arena, "%016" PRIx64, hash);
    report->fingerprint_basis = all_named ? BASIS_NAMES : BASIS_OFFSETS;
}
