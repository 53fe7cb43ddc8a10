#include "backtracer/report/fingerprint.h"

#include <inttypes.h>
#include <string.h>

enum {
    FUNCTIONS_USED = 3,
    /* As many as the default limit keeps, so that a report that was read back gives the same. */
    FRAMES_SEARCHED = 47,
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

/* The others depend on the CPU, the inliner and the debug packages, and are seldom the bug. */
static bool is_programs_own(const struct frame *frame)
{
    return frame->site->image && !frame->site->is_signal_return &&
           frame_owner(frame) == OWNER_PROGRAM;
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
        if ((!frame->inlined || frame[1].is_gap) && is_programs_own(frame))
            return frame->inlined ? NULL : frame;
    }
    return NULL;
}

static void add_mark(struct marks *marks, const struct frame *frame)
{
    const struct site *site = frame->site;
    const char *function = frame_call(frame)->function;
    const char *image = site->image->build_id ? site->image->build_id : basename(site->image->path);
    uint64_t hash = function ? hash_text(FNV_OFFSET, function)
                             : hash_number(hash_text(FNV_OFFSET, image), site->offset);
    size_t i = 0;
    while (i < marks->count && marks->at[i].hash != hash)
        i++;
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

/* Each distinct function once, innermost first, so the depth of a recursion does not count. */
static void collect_marks(const struct report *report, bool is_overflow, struct marks *marks)
{
    const struct stack *stack = &report->threads[0]->stack;
    size_t sound_count = stack_sound_count(stack);
    const struct frame *root = find_root(stack, sound_count);
    for (size_t i = 0, number = 0; i < sound_count; number += frame_span(&stack->frames[i++])) {
        const struct frame *frame = &stack->frames[i];
        if (number >= FRAMES_SEARCHED && (is_overflow || marks->count >= FUNCTIONS_USED))
            return;
        /* The program's own handler is the same for every bug that it reports. */
        if (frame->site->is_signal_return && handler_raised_it(report))
            marks->count = 0;
        if (is_programs_own(frame) && !(frame == root && marks->count))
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
    const char *kind = cause->kind ? cause_kind_names[cause->kind] : cause->other_kind;
    if (!kind)
        kind = report->stall.name;
    if (!report->thread_count || !kind)
        return;
    struct marks marks = {0};
    bool is_overflow = cause->kind == CAUSE_STACK_OVERFLOW;
    collect_marks(report, is_overflow, &marks);
    if (!is_overflow || !keep_the_cycle(&marks))
        marks.count = MIN(marks.count, FUNCTIONS_USED);

    uint64_t hash = hash_text(FNV_OFFSET, kind);
    hash = hash_text(hash, report->signal.name);
    hash = hash_text(hash, is_overflow ? NULL : report_access_name(&report->signal));
    hash = hash_text(hash, report->signal.syscall);
    hash = hash_text(hash, report->exception.type);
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
