/* Which argument of a call into the C library became the address at which the library faulted. */
#pragma once

#include "backtracer/inspect/cause/evidence.h"

enum {
    LIBRARY_FUNCTION_MAX = 16 << 10
};

/*
 * `frames` are the library's, from the one that made the `access` outwards. Fills in what their
 * code tells of the argument. False if the address came from elsewhere, such as a damaged heap.
 */
bool argument_trace(struct process *process, const struct frame *frames, size_t count,
                    const struct question *access, struct question *question);
