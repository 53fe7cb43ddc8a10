/* What the registers and the stack hold along one way through a function's code. */
#pragma once

#include "backtracer/arch/effect.h"

enum {
    PATH_SLOTS_MAX = 12
};

struct path_slot {
    uint64_t address, value;
};

/* A value that is not known is 0. */
struct code_path {
    uint64_t pc;
    uint64_t values[EFFECT_REGISTERS];
    struct path_slot
        slots[PATH_SLOTS_MAX]; /* what this path has stored, and memory does not show */
    uint64_t fp_saved_at;      /* the first place, since only that can have the caller's */
    uint64_t sp_in_call;       /* at the latest call */
    uint64_t probed_at;        /* the latest instruction that lowered sp by just a page */
    struct effect previous;    /* the latest that was no call */
};

/* For all but branches. `memory` is NULL if the path began with an sp that was made up. */
void code_path_apply(struct page_cache *memory, struct code_path *path, struct effect effect);
