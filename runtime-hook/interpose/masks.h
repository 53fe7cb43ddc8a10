/* sigprocmask() and pthread_sigmask(): they keep fault signals deliverable. See hidden_mask.h. */
#pragma once

#include <stdint.h>

/* From now on `signals` are hidden, not blocked, starting with the mask that we inherited. */
void masks_init(uint64_t signals);

/*
 * A new program inherits the real mask, so around an exec or a spawn the hidden signals are
 * blocked for real. The first returns them for the second, which leaves errno alone.
 */
uint64_t masks_block_hidden(void);
void masks_unblock_hidden(uint64_t hidden);
