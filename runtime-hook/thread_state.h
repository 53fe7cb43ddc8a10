/* What the hook keeps for each thread. Only that thread and its signal handlers touch it. */
#pragma once

#include <signal.h>
#include <stdbool.h>

#include "protocol/crash_context.h"

/* See hidden_mask.h. */
struct hidden_mask {
    uint64_t hidden;
    uint64_t witness;
    int32_t disowned_by; /* a vfork child that shares this record, and no longer goes by it */
};

struct thread_state {
    const stack_t *signal_stack; /* ours, whether or not the program has put its own in its place */
    stack_t shown_stack; /* the program's, where that was too small to use and ours stayed */
    struct hidden_mask mask;
    void *started_by;
    const struct wire_origin *origin;
    struct wire_handled_signal handled;
    bool in_program_handler; /* stays set if the handler leaves by longjmp */
};

extern _Thread_local struct thread_state thread_state;
