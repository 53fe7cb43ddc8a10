/* Each distinct stack is kept once, under a number. Nothing here takes a lock. */
#pragma once

#include "runtime-hook/recorder/base/images.h"

/* A call of one of the recorder's entry points that has not returned. */
struct call {
    uintptr_t frame; /* the entry point's frame address */
    uintptr_t entry; /* tells it from the other entry points, whose frames may differ in size */
};

static inline uintptr_t call_return_address(struct call call)
{
    return ((const uintptr_t *)call.frame)[1];
}

/* The number of the caller's stack, or 0 if there is no room for it. */
uint32_t stacks_number(struct call call);

/* Marks the frames that were in a library, before another can take its place. */
void stacks_forget(struct range unloaded);
