/* inquest_capture(): libunwind's cached walk, taken no further than the slice needs. */
#include <stdatomic.h>
#include <sys/param.h>

#include "runtime-hook/api/capture_library.h"
#include "runtime-hook/api/inquest.h"
#include "runtime-hook/api/slice.h"
#include "runtime-hook/interpose/unloading.h"
#include "runtime-hook/sys/sys.h"

enum {
    FRAMES_ON_STACK = 256,
    /* Ends the walk of a corrupt stack that turns back on itself. */
    FRAMES_MAX = 1 << 24,
    GROWTH = 4,
};

/* Looks at `depth` frames, our own included. True if to look further would add nothing. */
__attribute__((always_inline)) static inline bool walk(unwinder *unwind, void **scratch,
                                                       size_t depth, struct slice *slice)
{
    int found = unwind(scratch, (int)depth);
    for (int i = 1; i < found; i++) {
        slice_offer(slice, scratch[i]);
        if (slice->count == slice->max)
            return true;
    }
    return found < (int)depth;
}

/*
 * Usually the innermost frame is the only one of ours, and one walk is enough. libunwind cannot
 * resume a walk, so any other starts again. They grow geometrically, and so cost in all a small
 * multiple of the last. The memory is mapped because the caller may be an allocator.
 */
__attribute__((always_inline)) static inline size_t capture(unwinder *unwind, void **frames,
                                                            size_t skip, size_t max)
{
    void *on_stack[FRAMES_ON_STACK];
    void **scratch = on_stack;
    size_t depth = (skip | max) < FRAMES_ON_STACK ? 1 + skip + max : FRAMES_ON_STACK;
    for (depth = MIN(depth, FRAMES_ON_STACK);;) {
        struct slice slice = {frames, skip, max};
        bool is_done = walk(unwind, scratch, depth, &slice);
        if (__builtin_expect(scratch != on_stack, 0))
            SYS(munmap, scratch, depth * sizeof *scratch);
        if (__builtin_expect(is_done || depth == FRAMES_MAX, 1))
            return slice.count;
        depth = MIN(depth * GROWTH, FRAMES_MAX);
        if (depth > FRAMES_ON_STACK && !(scratch = sys_map_zeros(depth * sizeof *scratch)))
            return slice.count;
    }
}

size_t inquest_capture(void **frames, size_t skip, size_t max)
{
    /* dlopen and each thread's first walk call malloc, which may be a profiler's and capture. */
    if (!max || capture_in_progress.frame)
        return 0;
    capture_in_progress.frame = (uintptr_t)__builtin_dwarf_cfa();
    capture_in_progress.readable_page = 0;
    int saved_errno = errno;
    unwinder *unwind = capture_in_progress.unwind;
    if (!unwind || unloading_count != capture_in_progress.unloading_count)
        unwind = capture_in_progress.unwind = capture_library_prepare();
    size_t count = unwind ? capture(unwind, frames, skip, max) : 0;
    errno = unwind ? saved_errno : ELIBACC;
    capture_in_progress.frame = 0;
    return count;
}
