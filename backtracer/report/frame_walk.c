#include "backtracer/report/frame_walk.h"

static size_t frames_at(const struct frame *frame)
{
    return MAX(frame->site->call_count, 1);
}

void frame_walk_init(struct frame_walk *walk, const struct stack *stack, int64_t limit, int64_t top)
{
    *walk = (struct frame_walk){.stack = stack};
    int64_t total = 0;
    for (size_t i = 0; i < stack->count; i++)
        total += (int64_t)frames_at(&stack->frames[i]);
    if (limit < 0 || total <= limit)
        return;

    if (top + 1 >= limit)
        top = (limit - 1) / 2;
    int64_t innermost = MAX(limit - top - 1, 1);
    walk->gap_start = (size_t)innermost;
    walk->gap_size = (size_t)(total - innermost - top);
}

static void advance(struct frame_walk *walk)
{
    walk->number++;
    if (++walk->call == frames_at(&walk->stack->frames[walk->frame])) {
        walk->call = 0;
        walk->frame++;
    }
}

bool frame_walk_next(struct frame_walk *walk, struct shown_frame *shown)
{
    static const struct source_call unknown;
    if (walk->frame == walk->stack->count)
        return false;
    if (walk->gap_size && walk->number == walk->gap_start) {
        *shown = (struct shown_frame){.number = walk->number, .omitted = walk->gap_size};
        for (size_t i = 0; i < walk->gap_size; i++)
            advance(walk);
        return true;
    }

    const struct frame *frame = &walk->stack->frames[walk->frame];
    *shown = (struct shown_frame){
        .number = walk->number,
        .frame = frame,
        .call = frame->site->call_count ? &frame->site->calls[walk->call] : &unknown,
        .inlined = walk->call + 1 < frame->site->call_count,
    };
    advance(walk);
    return true;
}
