/*
 * The call frame information that a program has given to __register_frame(), as libgcc or LLVM's
 * libunwind holds it. Their variables are private, and stripped from the shared libraries. There,
 * each word of the library's few data is tried: only the real ones lead to well-formed records.
 */
#pragma once

#include "backtracer/target/jit/eh_records.h"
#include "backtracer/target/process.h"

/* Zeroed, it is empty. */
struct registered_frames {
    struct eh_records *tables;
    size_t count, capacity;
};

void registered_frames_read(struct registered_frames *frames, struct process *process);
void registered_frames_deinit(struct registered_frames *frames);
