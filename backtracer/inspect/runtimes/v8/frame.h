/* The script frames that one of V8's machine frames runs. */
#pragma once

#include "backtracer/inspect/runtimes/v8/objects.h"

/* What is known of the frames between this one and the place where the thread was stopped. */
enum v8_callees {
    V8_CALLEES_NONE,  /* it was stopped here, or in a callee that has no frame yet */
    V8_CALLEES_STUBS, /* the interpreter may not have stored its place */
    V8_CALLEES_NATIVE,
    V8_CALLEES_SCRIPT,
};

struct v8_frame {
    uint64_t pc, sp, fp;
    enum v8_callees callees;
};

/* Innermost first. There are none for a stub, a regular expression or WebAssembly. */
struct v8_place {
    const struct script_frame *frames;
    size_t count;
    bool may_lack_inlined;
    bool is_damaged;
};

/* The result lives as long as `heap`. */
const struct v8_place *v8_frame_read(struct v8_heap *heap, const struct v8_frame *frame);
