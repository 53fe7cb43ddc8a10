#include "backtracer/report/recursion.h"

/* Nothing is known across a gap. */
static bool is_repeated(const struct frame *frame, const struct frame *earlier)
{
    return !frame->is_gap && frame->site->address == earlier->site->address &&
           frame->inlined == earlier->inlined;
}

struct recursion recursion_at(const struct stack *stack, size_t first)
{
    const struct frame *frames = stack->frames + first;
    size_t count = stack->count - first;
    struct recursion best = {0};
    /* A turn starts and ends with a machine frame. */
    if (first && frames[-1].inlined)
        return best;
    for (size_t period = 1, tried = 0;
         period < count && tried < RECURSION_PERIOD_MAX && !frames[period - 1].is_gap; period++) {
        if (frames[period - 1].inlined)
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
