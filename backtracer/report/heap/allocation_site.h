/*
 * Which frames of an allocation's stack say where it was made. The *site* is the innermost call in
 * the program's own code that is not in a *wrapper* of the allocator, such as xmalloc.
 *
 * The answer depends on the one stack alone, so that it is the same in every run.
 */
#pragma once

#include "backtracer/report/stack.h"

/* Places in the stack. The frames from `first` up to `end` tell one site from another. */
struct allocation_site {
    size_t first; /* the outermost wrapper, which may be more than its name says; or else `call` */
    size_t call;
    size_t end; /* a function with no name may be a wrapper too, so then a few callers count */
};

/* All zero for an empty stack. */
struct allocation_site allocation_site_in(const struct stack *stack);
