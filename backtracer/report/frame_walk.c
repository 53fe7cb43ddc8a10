#include "backtracer/report/frame_walk.h"

void frame_walk_init(struct frame_walk *walk, const struct stack *stack, int64_t limit, int64_t top)
{
    *walk = (struct frame_walk){.stack = stack};
    int64_t total = 0;
    for (size_t i = 0; i < stack->count; i++)
        total += (int64_t)frame_span(&stack->frames[i]);
    if (limit < 0 || total <= limit)
        return;

    if (top + 1 >= limit)
        top = (limit - 1) / 2;
    walk->hidden_start = (size_t)MAX(limit - top - 1, 1);
    walk->hidden_end = (size_t)(total - top);
}

/* A gap that touches what the limit hides joins it. */
static bool is_at_hidden(const struct frame_walk *walk)
{
    if (walk->next == walk->stack->count || walk->hidden_start >= walk->hidden_end)
        return false;
    const struct frame *frame = &walk->stack->frames[walk->next];
    size_t reach = frame->site->omitted > 0;
    return walk->number + frame_span(frame) + reach > walk->hidden_start &&
           walk->number < walk->hidden_end + reach;
}

bool frame_walk_next(struct frame_walk *walk, struct shown_frame *shown)
{
    if (walk->next == walk->stack->count)
        return false;
    *shown = (struct shown_frame){.number = walk->number};
    bool is_hidden = is_at_hidden(walk);
    do {
        const struct frame *frame = &walk->stack->frames[walk->next++];
        walk->number += frame_span(frame);
        shown->omitted += is_hidden ? frame_span(frame) : frame->site->omitted;
        if (!is_hidden || frame->site->omitted)
            shown->frame = frame;
    } while (is_hidden && is_at_hidden(walk));
    return true;
}
