#include "backtracer/report/recursion.h"

#include <string.h>

#include "backtracer/report/script_frames.h"

/* Folded functions have one address. */
static bool is_same_function(const struct frame *frame, const struct frame *other)
{
    const char *name = frame_call(frame)->function, *other_name = frame_call(other)->function;
    return frame->site == other->site || !name || !other_name || strcmp(name, other_name) == 0;
}

/* Nothing is known across a gap. */
static bool is_repeated(const struct frame *frame, const struct frame *earlier)
{
    return !frame->is_gap && frame->site->address == earlier->site->address &&
           frame->inlined == earlier->inlined && frame->is_tail_call == earlier->is_tail_call &&
           is_same_function(frame, earlier) && script_sites_match(frame->site, earlier->site);
}

/* An interpreter may run a whole recursion in one machine frame. */
static bool may_end_turn(const struct frame *frame)
{
    return !frame->inlined && !frame->is_tail_call;
}

struct recursion recursion_at(const struct stack *stack, size_t first)
{
    const struct frame *frames = stack->frames + first;
    size_t count = stack->count - first;
    struct recursion best = {0};
    if (first && !may_end_turn(&frames[-1]))
        return best;
    for (size_t period = 1, tried = 0;
         period < count && tried < RECURSION_PERIOD_MAX && !frames[period - 1].is_gap; period++) {
        if (!may_end_turn(&frames[period - 1]))
            continue;
        tried++;
        /* A multiple of a cycle that outlasts it would only find the same run again. */
        if (best.repeats && period % best.period == 0 && best.repeats * best.period > 2 * period)
            continue;
        size_t length = period;
        while (length < count && is_repeated(&frames[length], &frames[length - period]))
            length++;
        if (length >= 2 * period && length / period * period > best.repeats * best.period)
            best = (struct recursion){period, length / period};
    }
    return best;
}
