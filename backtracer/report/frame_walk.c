#include "backtracer/report/frame_walk.h"

#include "backtracer/report/script_frames.h"

/* An interpreter spends several frames on each of a script's, and must not crowd those out. */
enum {
    EVALUATOR_FRAMES_PER_FRAME = 8
};

static int64_t weight_of(const struct frame *frame, bool has_scripts)
{
    return has_scripts && frame_is_evaluator(frame) ? 1 : EVALUATOR_FRAMES_PER_FRAME;
}

/* How many frames from one end of the stack count as `limit`. */
static size_t reach_of(const struct stack *stack, bool has_scripts, int64_t limit,
                       bool is_outermost)
{
    size_t reach = 0;
    int64_t left = limit * EVALUATOR_FRAMES_PER_FRAME;
    for (size_t i = 0; i < stack->count && left > 0; i++) {
        const struct frame *frame = &stack->frames[is_outermost ? stack->count - 1 - i : i];
        int64_t weight = weight_of(frame, has_scripts);
        int64_t taken = MIN((int64_t)frame_span(frame), howmany(left, weight));
        reach += (size_t)taken;
        left -= taken * weight;
    }
    return reach;
}

void frame_walk_init(struct frame_walk *walk, const struct stack *stack, int64_t limit, int64_t top)
{
    *walk = (struct frame_walk){.stack = stack};
    size_t total = 0;
    bool has_scripts = false;
    for (size_t i = 0; i < stack->count; i++) {
        total += frame_span(&stack->frames[i]);
        has_scripts |= stack->frames[i].site->script != SCRIPT_NONE;
    }
    if (limit < 0 || total <= (size_t)limit || total == reach_of(stack, has_scripts, limit, false))
        return;

    if (top + 1 >= limit)
        top = (limit - 1) / 2;
    walk->hidden_start = reach_of(stack, has_scripts, MAX(limit - top - 1, 1), false);
    walk->hidden_end = total - reach_of(stack, has_scripts, top, true);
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
