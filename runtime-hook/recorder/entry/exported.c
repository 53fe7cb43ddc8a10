/* The functions that every libc has. The first call of any may come before our constructor. */
#include "runtime-hook/recorder/entry/entry_point.h"
#include "runtime-hook/recorder/entry/start.h"

/* clang-format off */
#define FUNCTIONS(X) \
    X(malloc, ALLOCATES, a) \
    X(calloc, ALLOCATES, a * b) \
    X(realloc, RESIZES, a, b) \
    X(free, FREES, a) \
    X(memalign, ALLOCATES, b) \
    X(aligned_alloc, ALLOCATES, b) \
    X(posix_memalign, ALLOCATES_AT_A, c) \
    X(valloc, ALLOCATES, a) \
    X(malloc_usable_size, MEASURES, a)
/* clang-format on */

/* When nothing is recorded the call ends in a jump, since a sanitizer looks at who called it. */
#define DEFINE(name, body, ...)                                                                    \
    static allocator_function *real_##name;                                                        \
    EXPORT allocator_function stand_in_##name __asm__(#name);                                      \
    uintptr_t stand_in_##name(WORDS)                                                               \
    {                                                                                              \
        if (UNLIKELY(ACQUIRE(&published.state) != WIRE_RECORDER_RECORDING) && !start_recording())  \
            return real_##name(a, b, c, d, e);                                                     \
        body(real_##name, __VA_ARGS__);                                                            \
    }
FUNCTIONS(DEFINE)

#define ROW(name, ...) {#name, ENTRY_EXPORTED, stand_in_##name, &real_##name},
const struct entry_point exported_entry_points[] = {FUNCTIONS(ROW){0}};
