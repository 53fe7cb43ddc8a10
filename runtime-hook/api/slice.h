/*
 * The part of a stack that a caller asked for. Both kinds of capture offer it every frame that they
 * find, innermost first, so they count alike.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "runtime-hook/crash/arch.h"

/* The linker marks the start of this library and the end of its code. */
__attribute__((visibility("hidden"))) extern const char __ehdr_start[], _etext[];

struct slice {
    void **frames;
    size_t skip; /* still to be left out */
    size_t max;
    size_t count;
};

/* Our signal trampoline counts: without us, libc's would be in its place. */
static inline bool slice_ignores(const void *frame)
{
    uintptr_t offset = (uintptr_t)frame - (uintptr_t)__ehdr_start;
    return __builtin_expect(offset < (uintptr_t)_etext - (uintptr_t)__ehdr_start, 0) &&
           (uintptr_t)frame != (uintptr_t)arch_signal_return;
}

/* The slice must have room. */
static inline void slice_offer(struct slice *slice, void *frame)
{
    if (slice_ignores(frame))
        return;
    if (__builtin_expect(slice->skip != 0, 0))
        slice->skip--;
    else
        slice->frames[slice->count++] = frame;
}
