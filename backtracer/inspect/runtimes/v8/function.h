/* A function's name and its place in its script, from its SharedFunctionInfo. */
#pragma once

#include "backtracer/inspect/runtimes/v8/objects.h"

enum {
    V8_NO_POSITION = -1
};

/* `position` counts UTF-16 units of the script's source. False if `shared` is damaged. */
bool v8_function_describe(struct v8_heap *heap, uint64_t shared, int64_t position,
                          struct script_frame *frame);

/* The BytecodeArray that it was compiled to, or 0. */
uint64_t v8_function_bytecode(const struct v8_heap *heap, uint64_t shared);
