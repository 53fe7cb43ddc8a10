/*
 * The values of arguments and locals. They are the program's data, so they are read only where the
 * option `variables` or a person at the prompt asks.
 */
#pragma once

#include "backtracer/inspect/inspection.h"
#include "backtracer/report/variables.h"

/* For the thread that crashed or stalled, or all of a dump's. `memory` is what it may use. */
void variables_inspect(struct inspection *inspection, struct deadline deadline, uint64_t memory);

/* All those of one thread, in place of what it had. Returns what fell short, or NULL. */
const char *variables_inspect_thread(struct inspection *inspection, size_t thread,
                                     struct deadline deadline, uint64_t memory);

struct found_globals {
    struct variable_list list;
    const char *shortfall; /* or NULL */
};

/*
 * Those of that name in one source file of the thread's stack: the first that has any, from the
 * machine frame at `index` outwards, and then among the frames inside it.
 */
struct found_globals variables_inspect_globals(struct inspection *inspection, size_t thread,
                                               size_t index, const char *name,
                                               struct deadline deadline, uint64_t memory);
