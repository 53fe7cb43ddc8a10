/* The numbers that sums stood for, as far as the registers at one moment tell. */
#pragma once

#include "backtracer/base/page_cache.h"
#include "backtracer/symbols/dataflow/trace.h"

/* What is known to have been the case before a step. */
struct observation {
    struct trace *trace;
    int step;
    const struct registers *registers;
    struct sum address; /* may be unknown */
    uint64_t address_value;
};

/* False if the value does not follow. */
bool observation_solve(const struct observation *seen, const struct sum *sum, uint64_t *value);

/* The same, but what was loaded is read again. `bias` leads from the file's addresses to memory. */
bool observation_reread(const struct observation *seen, struct page_cache *memory, uint64_t bias,
                        struct sum sum, uint64_t *value);
