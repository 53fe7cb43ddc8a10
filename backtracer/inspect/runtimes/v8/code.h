/* The Code object that an address of generated code belongs to. */
#pragma once

#include "backtracer/inspect/runtimes/v8/objects.h"

enum v8_tier {
    V8_TIER_NONE, /* a builtin, of which the interpreter is one */
    V8_TIER_SPARKPLUG,
    V8_TIER_MAGLEV,
    V8_TIER_TURBOFAN,
    V8_TIER_UNKNOWN,
};

struct v8_code {
    enum v8_tier tier;
    uint64_t object;
    uint64_t start, size; /* of its instructions */
};

const struct v8_code *v8_code_at(struct v8_heap *heap, uint64_t address);
