/* Recursion in a stack: a run of frames that is one short cycle of call sites over and over. */
#pragma once

#include "backtracer/report/stack.h"

enum {
    RECURSION_PERIOD_MAX = 32 /* inlined and tail calls do not count */
};

struct recursion {
    size_t period;  /* in frames */
    size_t repeats; /* whole turns; 0 if there is no recursion */
};

/* The cycle that starts at frames[first] and covers most frames, if it turns at least twice. */
struct recursion recursion_at(const struct stack *stack, size_t first);
