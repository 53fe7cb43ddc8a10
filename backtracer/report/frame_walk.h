/* The frames of a stack with their numbers. A stack that is over the limit loses its middle. */
#pragma once

#include "backtracer/report/stack.h"

struct shown_frame {
    size_t number;
    size_t omitted;            /* how many frames a gap stands for */
    const struct frame *frame; /* NULL for a gap that only the limit has made */
};

struct frame_walk {
    const struct stack *stack;
    size_t hidden_start; /* these two are numbers, and equal if the limit hides nothing */
    size_t hidden_end;
    size_t number;
    size_t next;
};

/* `limit` may be OPTION_UNLIMITED. A `top` that leaves no innermost frame is cut to half. */
void frame_walk_init(struct frame_walk *walk, const struct stack *stack, int64_t limit,
                     int64_t top);

bool frame_walk_next(struct frame_walk *walk, struct shown_frame *shown);
