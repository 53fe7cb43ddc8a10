/*
 * libunwind, as captures use it: loaded privately, and reading memory through us. Its own way to
 * test an address is to write it to a pipe. That is a cancellation point, and once a program has
 * closed the pipe's descriptors, it reads and writes whatever files have taken their numbers.
 */
#pragma once

#include <stdint.h>

typedef int unwinder(void **frames, int max);

extern _Thread_local volatile struct capture_in_progress {
    uintptr_t frame;          /* inquest_capture()'s, or 0 if this thread is not in it */
    uintptr_t readable_page;  /* the last that this capture found to be */
    unwinder *unwind;         /* NULL until this thread has captured */
    uint64_t unloading_count; /* when this thread's cache was last known to be good */
    uint64_t unloaded_images; /* likewise, as the loader counts them */
} capture_in_progress;

/*
 * Loads the library at the first call, and makes it forget what this thread has learnt if another
 * has been unloaded. Returns unw_backtrace(), or NULL. Threads may race here.
 */
__attribute__((cold, noinline)) unwinder *capture_library_prepare(void);
