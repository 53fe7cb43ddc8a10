/* Whose code does the work beneath the entry points. Set at start-up. */
#pragma once

#include "runtime-hook/recorder/base/images.h"

struct allocator {
    struct range library; /* the image of the real malloc. Empty if that is libc */
    struct range recorder;
    struct range loader; /* empty if it never unloads anything, as with musl */
};

extern struct allocator allocator;

/* `malloc_address` is that of the real malloc. */
void allocator_init(uintptr_t malloc_address);
