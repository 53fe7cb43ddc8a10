/*
 * An entry point stands in for one function of an allocator. Each takes its arguments as the words
 * a to e, whatever their types: every CPU that we support passes them alike.
 */
#pragma once

#include <stdbool.h>

#include "runtime-hook/recorder/base/published.h"
#include "runtime-hook/recorder/entry/record.h"

#define WORDS uintptr_t a, uintptr_t b, uintptr_t c, uintptr_t d, uintptr_t e
typedef uintptr_t allocator_function(WORDS);

enum entry_kind {
    ENTRY_EXPORTED, /* every libc has it, so the recorder defines the name */
    ENTRY_OPTIONAL, /* programs probe for it, so calls are redirected only if it exists */
    ENTRY_OPERATOR, /* the same, and only if it is the allocator's: the runtime's calls malloc */
    ENTRY_STRDUP,   /* as an operator, and on musl too, where a stack would end inside it */
};

struct entry_point {
    const char *name;
    enum entry_kind kind;
    allocator_function *stand_in;
    allocator_function **real;
};

/* Each ends with a row that has no name. */
extern const struct entry_point exported_entry_points[], optional_entry_points[];

#define FRAME __builtin_frame_address(0)

/* A product that overflows is refused by the allocator, and must not pass for 0. */
INLINE uint64_t times(uint64_t count, uint64_t size)
{
    uint64_t product;
    return __builtin_mul_overflow(count, size, &product) ? UINT64_MAX : product;
}

/* The bodies of entry points. `size` and the like are expressions of a to e. */
#define ALLOCATES(real, size)                                                                      \
    uintptr_t block = real(a, b, c, d, e);                                                         \
    record_allocation(FRAME, block, size);                                                         \
    return block

#define ALLOCATES_AT_A(real, size)                                                                 \
    uintptr_t error = real(a, b, c, d, e);                                                         \
    record_allocation(FRAME, (int)error ? 0 : *(uintptr_t *)a, size);                              \
    return error

#define FREES(real, block)                                                                         \
    if (!(block))                                                                                  \
        return 0;                                                                                  \
    record_free(FRAME, block);                                                                     \
    real(a, b, c, d, e);                                                                           \
    record_free_returned(block);                                                                   \
    return 0

#define RESIZES_OR(real, block, size, is_released)                                                 \
    uint32_t stack = record_resize_begun(FRAME, block);                                            \
    uintptr_t resized = real(a, b, c, d, e);                                                       \
    record_resize_ended(stack, block, resized, size, is_released);                                 \
    return resized

#define RESIZES(real, block, size) RESIZES_OR(real, block, size, (size) == 0)

#define MEASURES(real, block)                                                                      \
    uintptr_t size = real(a, b, c, d, e);                                                          \
    record_usable_size(block, size);                                                               \
    return size
