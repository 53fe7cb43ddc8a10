/* V8's tables from an offset in code or in bytecode to a position in a script. */
#pragma once

#include "backtracer/inspect/runtimes/v8/function.h"

enum {
    V8_NOT_INLINED = -1,
    V8_FUNCTION_ENTRY = -1, /* the offset in bytecode of the check of the stack */
};

struct v8_position {
    int64_t in_script; /* or V8_NO_POSITION */
    int32_t inlining;  /* which of its code's inlined calls it is in, or V8_NOT_INLINED */
};

struct v8_position v8_position_unpack(uint64_t packed);

/* The last entry of `table` at or before `offset`. */
struct v8_position v8_position_at(struct v8_heap *heap, uint64_t table, int64_t offset);

/* Each of these gives a position in the script, or V8_NO_POSITION. */
int64_t v8_position_in_bytecode(struct v8_heap *heap, uint64_t bytecode, int64_t offset);
int64_t v8_position_in_baseline(struct v8_heap *heap, uint64_t bytecode, uint64_t table,
                                uint64_t return_offset);
