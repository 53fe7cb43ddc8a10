/* Where a block was allocated or freed, as the recorder captured it. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/*
 * Return addresses, innermost first, from the caller of the allocator on. Each lies in the code
 * that made the call: a stack ends before a frame whose library has been unloaded since.
 */
struct allocation_stack {
    const uint64_t *addresses;
    uint32_t count;
    bool reaches_unloaded; /* it ends early for that reason */
    bool is_cut;           /* there were more callers, for that reason or another */
    bool is_in_handler;    /* of a signal */
};
