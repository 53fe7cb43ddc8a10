/* Unwinds one frame of a JVM's generated code. Nothing is read before the first outside an image.
 */
#pragma once

#include "backtracer/target/hotspot/vm.h"
#include "backtracer/unwind/unwinder.h"

/* A zeroed one is ready. */
struct hotspot_frames {
    bool was_sought, is_open;
    struct hotspot_vm vm;
};

bool hotspot_frames_step(struct hotspot_frames *frames, struct process *process,
                         const struct unwind_cursor *frame, struct unwind_cursor *caller);
