/* The root of all that the backtracer reads: see protocol/allocations.h. */
#pragma once

#include <stdatomic.h>

#include "protocol/allocations.h"

#define EXPORT __attribute__((visibility("default")))
#define INLINE static inline __attribute__((always_inline))
#define OUT_OF_LINE __attribute__((noinline))
#define QUICK_PATH __attribute__((noinline, flatten)) /* all but OUT_OF_LINE is inlined in it */
#define UNLIKELY(condition) __builtin_expect(!!(condition), 0)

/* Every earlier store of this thread is seen first, by other threads and by a reader. */
#define PUBLISH(place, value) atomic_store_explicit(place, value, memory_order_release)
#define ACQUIRE(place) atomic_load_explicit(place, memory_order_acquire)
#define PEEK(place) atomic_load_explicit(place, memory_order_relaxed)

EXPORT extern struct wire_allocations published __asm__(WIRE_ALLOCATIONS_SYMBOL);

/* The top `bits` bits of a product that spreads neighbouring keys evenly. */
INLINE uint64_t spread(uint64_t key, unsigned bits)
{
    return key * UINT64_C(0x9e3779b97f4a7c15) >> (64 - bits);
}
