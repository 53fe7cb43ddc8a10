/*
 * Gets the unwinder a .debug_frame from wherever the symbols stage would find the image's DWARF.
 * As there, a child does the work, so that a file which hangs or is corrupt costs only that.
 */
#pragma once

#include "backtracer/base/buffer.h"
#include "backtracer/target/memory/image.h"

/* For `struct debug_frame_source`, with a snapshot as its context. */
void debug_frames_load(void *snapshot, struct image *image, struct buffer *section);
