/* sigprocmask() and pthread_sigmask(): they keep fault signals deliverable. See hidden_mask.h. */
#pragma once

#include <stdint.h>

/* From now on `signals` are hidden, not blocked, starting with the mask that we inherited. */
void masks_init(uint64_t signals);
void masks_stop_hiding(void);

/* What the kernel holds blocked for this thread. */
uint64_t masks_real(void);

/* Blocks or unblocks one signal. Returns whether it was blocked, or -1 with errno set. */
int masks_change_one(int how, int number);

/* For a thread that has just started: hides what it can of the mask that it was given. */
void masks_adopt(void);

/*
 * A new thread or program inherits the real mask, so while one is started the apparent mask is made
 * real. The first returns the bits that it flipped for the second, which leaves errno alone.
 */
uint64_t masks_make_real(void);
void masks_undo(const uint64_t *flipped);

#define MASK_IS_REAL_UNTIL_RETURN                                                                  \
    __attribute__((cleanup(masks_undo), unused)) uint64_t flipped = masks_make_real()
