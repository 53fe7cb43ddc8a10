/*
 * The part of a stack that a caller asked for. Both kinds of capture offer it every frame that they
 * find, innermost first, so they count alike.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "runtime-hook/state/own_code.h"
#include "runtime-hook/sys/arch.h"

struct slice {
    void **frames;
    size_t skip; /* still to be left out */
    size_t max;
    size_t count;
};

/* Our signal trampoline counts: without us, libc's would be in its place. */
__attribute__((always_inline)) static inline bool slice_ignores(const void *frame)
{
    return __builtin_expect(is_own_code(frame), 0) &&
           (uintptr_t)frame != (uintptr_t)arch_signal_return;
}

/* The slice must have room. */
__attribute__((always_inline)) static inline void slice_offer(struct slice *slice, void *frame)
{
    if (slice_ignores(frame))
        return;
    if (__builtin_expect(slice->skip != 0, 0))
        slice->skip--;
    else
        slice->frames[slice->count++] = frame;
}
