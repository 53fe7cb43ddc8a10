#include "backtracer/report/frame_walk.h"

static const struct source_call unknown;

static size_t frames_at(const struct frame *frame)
{
    return MAX(frame->site->call_count, 1);
}

void frame_walk_init(struct frame_walk *walk, const struct stack *stack, int64_t limit, int64_t top)
{
    *walk = (struct frame_walk){.stack = stack};
    int64_t total = (int64_t)stack->gap_size;
    for (size_t i = 0; i < stack->count; i++)
        total += (int64_t)frames_at(&stack->frames[i]);
    if (limit < 0 || total <= limit)
        return;

    if (top + 1 >= limit)
        top = (limit - 1) / 2;
    int64_t innermost = MAX(limit - top - 1, 1);
    walk->gap_start = (size_t)innermost;
    walk->gap_end = (size_t)(total - top);
}

static void advance(struct frame_walk *walk)
{
    walk->number++;
    if (++walk->call == frames_at(&walk->stack->frames[walk->frame])) {
        walk->call = 0;
        walk->frame++;
    }
}

/* Passes the frames that the limit hides, and those that the stack had lost already. */
static void skip_omitted(struct frame_walk *walk)
{
    for (;;) {
        if (!walk->passed_stored_gap && walk->frame == walk->stack->gap_index) {
            walk->passed_stored_gap = true;
            walk->number += walk->stack->gap_size;
        }
        if (walk->frame == walk->stack->count || walk->number < walk->gap_start ||
            walk->number >= walk->gap_end)
            return;
        advance(walk);
    }
}

bool frame_walk_next(struct frame_walk *walk, struct shown_frame *shown)
{
    size_t number = walk->number;
    skip_omitted(walk);
    if (walk->number > number) {
        *shown = (struct shown_frame){.number = number, .omitted = walk->number - number};
        return true;
    }
    if (walk->frame == walk->stack->count)
        return false;

    const struct frame *frame = &walk->stack->frames[walk->frame];
    *shown = (struct shown_frame){
        .number = walk->number,
        .frame = frame,
        .call = frame->site->call_count ? &frame->site->calls[walk->call] : &unknown,
        .inlined = walk->call + 1 < frame->site->call_count || frame->site->ends_inlined,
    };
    advance(walk);
    return true;
}

struct shown_frame frame_walk_innermost(const struct frame *frame)
{
    const struct site *site = frame->site;
    return (struct shown_frame){.frame = frame, .call = site->call_count ? site->calls : &unknown};
}
