/*
 * Moves a signal's frame from the alternate stack to the stack that was interrupted, just where the
 * kernel would have built it without SA_ONSTACK. Every signal must be blocked.
 */
#pragma once

#include "runtime-hook/signals/arch.h"

/* Whether the kernel changed to an alternate stack to deliver this signal. */
bool frame_is_on_alternate_stack(const struct arrival *arrival);

/* Whether the interrupted code ran on its thread's stack, and not on a coroutine's. */
bool frame_interrupted_own_stack(const struct arrival *arrival);

/* Returns how far it has moved, or 0 if that stack has no room for it and `spare` bytes more. */
intptr_t frame_move(const struct arrival *arrival, size_t spare);
