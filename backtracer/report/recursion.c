#include "backtracer/report/recursion.h"

struct recursion recursion_at(const struct stack *stack, size_t first)
{
    /* Nothing is known across the gap in a stack that was read back. */
    size_t end = stack->gap_size && first < stack->gap_index ? stack->gap_index : stack->count;
    const struct frame *frames = stack->frames + first;
    struct recursion best = {0};
    for (size_t period = 1; period <= RECURSION_PERIOD_MAX; period++) {
        /* A multiple of a cycle that outlasts it would only find the same run again. */
        if (best.repeats && period % best.period == 0 && best.repeats * best.period > 2 * period)
            continue;
        size_t length = period;
        while (first + length < end &&
               frames[length].site->address == frames[length - period].site->address)
            length++;
        if (length >= 2 * period && length / period * period > best.repeats * best.period)
            best = (struct recursion){period, length / period};
    }
    return best;
}
