/* inquest_capture(): libunwind's cached walk, taken no further than the slice needs. */
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/param.h>

#include "runtime-hook/api/capture_library.h"
#include "runtime-hook/api/inquest.h"
#include "runtime-hook/api/slice.h"
#include "runtime-hook/crash/sys.h"

enum {
    FRAMES_ON_STACK = 256,
    /* Ends the walk of a corrupt stack that turns back on itself. */
    FRAMES_MAX = 1 << 24,
    GROWTH = 4,
};

static _Atomic(unwinder *) loaded_unwinder;

/* Looks at `depth` frames, our own included. True if to look further would add nothing. */
__attribute__((always_inline)) static inline bool walk(unwinder *unwind, void **scratch,
                                                       size_t depth, struct slice *slice)
{
    int found = unwind(scratch, (int)depth);
#pragma GCC unroll 4
    for (int i = 1; i < found; i++) {
        slice_offer(slice, scratch[i]);
        if (slice->count == slice->max)
            return true;
    }
    return found < (int)depth;
}

/*
 * libunwind cannot resume a walk, so each starts again. They grow geometrically, and so cost in all
 * a small multiple of the last. The memory is mapped because the caller may be an allocator.
 */
__attribute__((cold, noinline)) static size_t walk_further(unwinder *unwind, size_t depth,
                                                           struct slice wanted, size_t count)
{
    void *on_stack[FRAMES_ON_STACK];
    for (bool is_done = false; !is_done && depth < FRAMES_MAX;) {
        depth = MIN(depth * GROWTH, FRAMES_MAX);
        size_t size = depth * sizeof(void *);
        void **scratch =
            size <= sizeof on_stack ? on_stack : sys_map(size, PROT_READ | PROT_WRITE, 0);
        if (!scratch)
            break;
        struct slice slice = wanted;
        is_done = walk(unwind, scratch, depth, &slice);
        count = slice.count;
        if (size > sizeof on_stack)
            SYS(munmap, scratch, size);
    }
    return count;
}

/* Usually the innermost frame is the only one of ours, and one walk is enough. */
__attribute__((always_inline)) static inline size_t capture(unwinder *unwind, void **frames,
                                                            size_t skip, size_t max)
{
    void *scratch[FRAMES_ON_STACK];
    size_t depth = MIN(1 + MIN(skip, FRAMES_MAX) + MIN(max, FRAMES_MAX), FRAMES_ON_STACK);
    struct slice slice = {frames, skip, max};
    if (walk(unwind, scratch, depth, &slice))
        return slice.count;
    return walk_further(unwind, depth, (struct slice){frames, skip, max}, slice.count);
}

size_t inquest_capture(void **frames, size_t skip, size_t max)
{
    /* dlopen and each thread's first walk call malloc, which may be a profiler's and capture. */
    if (!max || capture_in_progress.frame)
        return 0;
    capture_in_progress.frame = (uintptr_t)__builtin_frame_address(0);
    capture_in_progress.readable_page = 0;
    int saved_errno = errno;
    unwinder *unwind = atomic_load_explicit(&loaded_unwinder, memory_order_acquire);
    if (!unwind && (unwind = capture_library_load()))
        loaded_unwinder = unwind;
    size_t count = unwind ? capture(unwind, frames, skip, max) : 0;
    errno = unwind ? saved_errno : ELIBACC;
    capture_in_progress.frame = 0;
    return count;
}
