/* The calls that an optimised frame stands for, from what V8 keeps in order to deoptimise it. */
#pragma once

#include "backtracer/inspect/runtimes/v8/code.h"

enum {
    V8_CALLS_MAX = 64
};

/* Innermost first: all but the last are inlined. */
struct v8_calls {
    struct v8_call {
        uint64_t shared;
        int64_t position;
    } all[V8_CALLS_MAX];
    size_t count;
};

/* The SharedFunctionInfo that it was compiled from. */
uint64_t v8_optimised_function(const struct v8_heap *heap, const struct v8_code *code);
bool v8_optimised_has_inlined(const struct v8_heap *heap, const struct v8_code *code);

/*
 * False if V8 recorded nothing for that call. `is_waiting` says that the frame is known to wait for
 * an ordinary call, and not for its own deoptimisation.
 */
bool v8_optimised_calls(struct v8_heap *heap, const struct v8_code *code, uint64_t return_address,
                        bool is_waiting, struct v8_calls *calls);
