/*
 * Unwinds one frame with libdw, from call frame information that only the image's file leads to:
 * an .eh_frame without its search table, or a .debug_frame.
 */
#pragma once

#include "backtracer/arch/registers.h"
#include "backtracer/target/process.h"

/* A zeroed one is ready. */
struct file_cfi {
    struct file_tables *opened;
};

void file_cfi_deinit(struct file_cfi *cfi);

/* `instruction` is an address inside the instruction that the frame is at. */
enum step_result file_cfi_step(struct file_cfi *cfi, struct process *process, uint64_t instruction,
                               const struct registers *frame, struct registers *caller);
