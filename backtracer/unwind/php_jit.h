/*
 * The code of PHP's JIT has no frame of its own: the interpreter jumps to it, and it goes on in the
 * frame of execute_ex(). So that function's rules lead to its caller.
 */
#pragma once

#include "backtracer/unwind/memory_cfi.h"

/* The caller that the frame would have in the body of `interpreter`. Zeroed if there is none. */
struct registers php_jit_leave_interpreter(struct memory_cfi *cfi, uint64_t interpreter,
                                           const struct registers *frame);

/* False if the frame is not in such code, or the rules do not lead to a call in PHP. */
bool php_jit_step(struct process *process, struct memory_cfi *cfi, const struct registers *frame,
                  struct registers *caller);
