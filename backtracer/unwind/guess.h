/* Ways to find a caller where there is no call frame information. What they find is a guess. */
#pragma once

#include "backtracer/target/process.h"
#include "backtracer/unwind/registers.h"

enum {
    SCAN_WORDS_MAX = 1024
};

/* Executable, and just after a call or at the signal trampoline. */
bool guess_is_return_address(struct process *process, uint64_t address);

enum step_result guess_by_frame_pointer(struct process *process, const struct registers *frame,
                                        struct registers *caller);

/* Takes the nearest word on the stack that looks like a return address. It may be a stale one. */
enum step_result guess_by_scan(struct process *process, const struct registers *frame,
                               struct registers *caller);
