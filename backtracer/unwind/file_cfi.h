/*
 * Unwinds one frame from call frame information that only an image's files lead to: an .eh_frame
 * without its search table, or a .debug_frame.
 */
#pragma once

#include "backtracer/arch/registers.h"
#include "backtracer/base/buffer.h"
#include "backtracer/target/process.h"

/* How to get at a .debug_frame that is compressed or in another file, which later stages know. */
struct debug_frame_source {
    /* Leaves `section` empty if there is none. It is asked once at most for an image. */
    void (*load)(void *context, struct image *image, struct buffer *section);
    void *context;
};

/* A zeroed one is ready. */
struct file_cfi {
    struct debug_frame_source source;
    struct file_tables *opened;
};

void file_cfi_deinit(struct file_cfi *cfi);

/* `instruction` is an address inside the instruction that the frame is at. */
enum step_result file_cfi_step(struct file_cfi *cfi, struct process *process, uint64_t instruction,
                               const struct registers *frame, struct registers *caller);
