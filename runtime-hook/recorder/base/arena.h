/*
 * The recorder's own memory. It is never given back, so a stale pointer into it can still be read.
 * Taking some needs no lock, and so is safe in a signal handler and after a fork.
 */
#pragma once

#include <stddef.h>

/* Zeros, at a multiple of 64. NULL if the kernel has no more. */
void *arena_take(size_t size);
