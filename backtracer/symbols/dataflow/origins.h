/*
 * For one register or stack slot, where the value that it holds before each step came from. Two
 * places have the same origin only if they have the same value: this is SSA form, made on demand.
 */
#pragma once

#include "backtracer/symbols/dataflow/code.h"

enum {
    ORIGINS_WRITERS_MAX = 8
};

struct origin {
    int step;
    bool is_join; /* ways with different values meet before the step. If not, the step wrote it */
};

struct origins {
    const struct code *code;
    const bool *writes; /* by step */
    int *same_as;
};

/* `writes` must outlast the result. */
struct origins origins_find(const struct code *code, const bool *writes, struct arena *arena);

struct origin origins_before(const struct origins *origins, int step);

/* The steps whose values can reach a join. Returns how many, or 0 if not all of them fit. */
size_t origins_writers(const struct origins *origins, int join, int writers[ORIGINS_WRITERS_MAX]);
