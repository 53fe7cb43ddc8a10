/* A fault beside the stack pointer, just below the stack that the thread's callers are on. */
#include <string.h>
#include <unistd.h>

#include "backtracer/arch/arch.h"
#include "backtracer/base/units.h"
#include "backtracer/inspect/cause/diagnosis.h"
#include "backtracer/inspect/cause/evidence.h"
#include "backtracer/inspect/disclosure.h"
#include "backtracer/report/recursion.h"

enum {
    PROBE_REACH = 128 * 1024, /* how far below its stack pointer a function may touch */
    CALLERS_TRIED = 4,
    LEAF_FRAMES_MAX = 64, /* between the fault and the recursion, a signal handler's included */
    NAMES_SHOWN = 4,
    NAME_WIDTH = 60,
};

/* The stack pointer of the first frame that is above the fault, in memory that exists. Or 0. */
static uint64_t find_sound_frame(const struct evidence *evidence)
{
    struct unwinder *unwinder = capture_unwinder(evidence->capture);
    struct unwind_cursor cursor;
    unwinder_start(unwinder, evidence->registers, &cursor);
    for (int i = 0; i < CALLERS_TRIED; i++) {
        uint64_t sp = cursor.registers.values[arch.sp];
        uint64_t word;
        if (sp > evidence->signal->address &&
            page_cache_read_word(evidence->process->memory, sp, &word))
            return sp;
        if (unwinder_step(unwinder, &cursor) != UNWIND_MOVED)
            break;
    }
    /* With no way to unwind, a stack pointer in the page below a stack still shows whose it is. */
    uint64_t above = roundup(evidence->signal->address + 1, (uint64_t)getpagesize());
    const struct mapping *mapping = memory_map_find(&evidence->process->map, above);
    return mapping && mapping->writable ? above : 0;
}

static void add_offset(struct buffer *text, const struct site *site)
{
    buffer_format(text, "%s+0x%jx", basename(site->image->path), (uintmax_t)site->offset);
}

static void add_name(struct buffer *text, const struct site *site)
{
    const char *name = frame_call(&(struct frame){(struct site *)site})->function;
    if (name)
        buffer_format(text, "%.*s", (int)MIN(strcspn(name + 1, "(") + 1, NAME_WIDTH), name);
    else if (site->image)
        add_offset(text, site);
    else
        buffer_add(text, "??");
}

static void describe_cycle(struct buffer *text, const struct stack *stack)
{
    for (size_t first = 0; first < stack->count && stack->frames[first].index < LEAF_FRAMES_MAX;
         first++) {
        struct recursion recursion = recursion_at(stack, first);
        const struct frame *turn = &stack->frames[first];
        size_t period = recursion.repeats ? turn[recursion.period].index - turn->index : 0;
        if (period * recursion.repeats < stack_machine_count(stack) / 2 || recursion.repeats < 3)
            continue;
        buffer_format(text, " in %zu turns of ", recursion.repeats);
        for (size_t i = recursion.period, shown = 0; i-- > 0 && shown < NAMES_SHOWN;) {
            if (turn[i].inlined)
                continue;
            buffer_add(text, shown++ ? " -> " : "");
            add_name(text, turn[i].site);
        }
        buffer_add(text, period > NAMES_SHOWN ? " -> ..." : "");
        return;
    }
    buffer_format(text, " in %zu frames", stack_machine_count(stack));
}

bool diagnose_stack_overflow(const struct evidence *evidence)
{
    uint64_t address = evidence->signal->address;
    uint64_t sp = evidence->registers->values[arch.sp];
    if (address < PROBE_REACH || address + PROBE_REACH < sp)
        return false;
    uint64_t sound = find_sound_frame(evidence);
    const struct mapping *stack = memory_map_find(&evidence->process->map, sound);
    uint64_t bottom = stack ? stack->start : sound;
    /* A stray pointer can hit the guard of a stack that has room to spare. */
    if (!sound || sp > bottom + PROBE_REACH ||
        (sp > bottom + CACHE_PAGE_SIZE && stack_machine_count(evidence->stack) < LEAF_FRAMES_MAX))
        return false;

    AUTO_BUFFER struct buffer text = {0};
    buffer_format(&text, "stack overflow: thread %d ", evidence->capture->crashed_tid);
    if (sp + PROBE_REACH < bottom) {
        bool is_told = disclosure_allows_size(evidence->capture, sound - sp);
        buffer_format(&text, "needs %s more for one frame",
                      is_told ? size_text(sound - sp).text : "far");
    } else {
        buffer_add(&text, "used up its stack");
        if (stack && !stack->may_hide_guards)
            buffer_format(&text, " of %s", size_text(stack->end - stack->start).text);
        describe_cycle(&text, evidence->stack);
    }
    evidence_conclude(evidence, "stack-overflow", "%s", text.bytes);
    return true;
}

static void name_in_summary(struct report *report, const struct site *site)
{
    AUTO_BUFFER struct buffer offset = {0}, text = {0};
    buffer_add(&offset, " ");
    add_offset(&offset, site);
    const char *rest = report->cause.summary;
    for (const char *found; (found = strstr(rest, offset.bytes));) {
        const char *end = found + offset.length;
        bool is_whole = !*end || *end == ' ';
        buffer_append(&text, rest, (size_t)((is_whole ? found + 1 : end) - rest));
        if (is_whole)
            add_name(&text, site);
        rest = end;
    }
    if (text.length)
        report->cause.summary = arena_format(&report->arena, "%s%s", text.bytes, rest);
}

void diagnosis_name_cycle(struct report *report)
{
    if (!report->thread_count || !report->cause.kind || !report->cause.summary ||
        strcmp(report->cause.kind, "stack-overflow") != 0)
        return;
    const struct stack *stack = &report->threads[0]->stack;
    for (size_t i = 0;
         i < stack->count && stack->frames[i].index < LEAF_FRAMES_MAX + RECURSION_PERIOD_MAX; i++) {
        if (stack->frames[i].site->image && !stack->frames[i].inlined)
            name_in_summary(report, stack->frames[i].site);
    }
}
