/* The groups of slots that the malloc of musl 1.2.1 and later keeps. */
#pragma once

#include "backtracer/target/process.h"

struct mallocng_visitor {
    void (*take_group)(void *argument, struct span group); /* one may lie inside another */
    void (*take_used_slot)(void *argument, struct span slot);
    void *argument;
};

/* In no order. False unless all were found, which they are not in another C library. */
bool mallocng_visit(struct process *process, const struct image *libc,
                    const struct mallocng_visitor *visitor);
