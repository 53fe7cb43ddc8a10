/*
 * mmap() and its like, to learn which memory is the allocator's. The kernel merges neighbouring
 * mappings, so nothing else tells its freed blocks from memory that the program mapped for itself.
 *
 * A range that is missing only makes a leak harder to see, while one too many would make reachable
 * objects look lost. So whatever does not fit is forgotten.
 */
#include <sys/mman.h>
#include <sys/param.h>

#include "runtime-hook/recorder/base/published.h"
#include "runtime-hook/recorder/blocks/frees.h"
#include "runtime-hook/recorder/entry/allocator.h"
#include "runtime-hook/recorder/entry/start.h"

#define CALLER ((uintptr_t)__builtin_return_address(0))

typedef uintptr_t mapping_call(uintptr_t, uintptr_t, uintptr_t, uintptr_t, uintptr_t, uintptr_t);

static _Atomic uint64_t ranges[WIRE_ALLOCATOR_RANGES];
static _Atomic uintptr_t next_mmap, next_munmap, next_mremap, next_sbrk;

static mapping_call *next(_Atomic uintptr_t *known, const char *name)
{
    if (!PEEK(known))
        *known = start_next_function(name);
    return (mapping_call *)PEEK(known);
}

/* Later, another thread may be unloading a library as the loader's list is searched. */
__attribute__((constructor)) static void find_next(void)
{
    next(&next_mmap, "mmap");
    next(&next_munmap, "munmap");
    next(&next_mremap, "mremap");
    next(&next_sbrk, "sbrk");
}

/* It may map its first memory in a constructor of its own, before anything is allocated. */
static bool is_allocator(uintptr_t caller)
{
    return (ACQUIRE(&published.state) == WIRE_RECORDER_RECORDING || start_recording()) &&
           range_has(allocator.library, caller);
}

static uint32_t range_count(void)
{
    return MIN(ACQUIRE(&published.allocator_range_count), WIRE_ALLOCATOR_RANGES);
}

/* The program break grows by small steps. Mappings stay apart, so that each can go by itself. */
static void remember(uintptr_t start, uintptr_t end, bool may_join)
{
    uint64_t added = wire_range_of(start, end);
    if (!added)
        return;
    for (uint32_t i = 0; i < range_count(); i++) {
        uint64_t range = ranges[i], joined = wire_range_of(wire_range_start(range), end);
        if (range && wire_range_start(range) <= start && end <= wire_range_end(range))
            return;
        if (may_join && range && joined && wire_range_end(range) == start &&
            atomic_compare_exchange_strong(&ranges[i], &range, joined))
            return;
    }
    published.allocator_ranges = (uintptr_t)ranges;
    for (uint32_t i = 0; i < WIRE_ALLOCATOR_RANGES; i++) {
        uint64_t unused = 0;
        if (PEEK(&ranges[i]) || !atomic_compare_exchange_strong(&ranges[i], &unused, added))
            continue;
        for (uint32_t count = published.allocator_range_count; count <= i;)
            atomic_compare_exchange_weak(&published.allocator_range_count, &count, i + 1);
        return;
    }
}

/* Of a range that is cut in two, the larger part is kept. */
static void forget(uintptr_t start, uintptr_t end)
{
    for (uint32_t i = 0; i < range_count(); i++) {
        uint64_t range = ranges[i];
        while (wire_range_start(range) < end && start < wire_range_end(range)) {
            uintptr_t low = wire_range_start(range), high = wire_range_end(range);
            uint64_t rest = MAX(start, low) - low > high - MIN(end, high)
                                ? wire_range_of(low, start)
                                : wire_range_of(end, high);
            if (atomic_compare_exchange_weak(&ranges[i], &range, rest))
                break;
        }
    }
}

EXPORT mapping_call interposed_mmap __asm__("mmap");
uintptr_t interposed_mmap(uintptr_t hint, uintptr_t size, uintptr_t protection, uintptr_t flags,
                          uintptr_t fd, uintptr_t offset)
{
    bool is_allocators = is_allocator(CALLER);
    uintptr_t start = next(&next_mmap, "mmap")(hint, size, protection, flags, fd, offset);
    if (start != (uintptr_t)MAP_FAILED && is_allocators) {
        remember(start, start + size, false);
    } else if (start != (uintptr_t)MAP_FAILED) {
        forget(start, start + size);
        frees_forget_large(start, start + size);
    }
    return start;
}

EXPORT mapping_call interposed_mmap64 __asm__("mmap64") __attribute__((alias("mmap")));

/* Beforehand, since another thread may map the same addresses at once. */
EXPORT int interposed_munmap(uintptr_t start, uintptr_t size) __asm__("munmap");
int interposed_munmap(uintptr_t start, uintptr_t size)
{
    forget(start, start + size);
    return (int)next(&next_munmap, "munmap")(start, size, 0, 0, 0, 0);
}

EXPORT mapping_call interposed_mremap __asm__("mremap");
uintptr_t interposed_mremap(uintptr_t start, uintptr_t size, uintptr_t new_size, uintptr_t flags,
                            uintptr_t place, uintptr_t unused)
{
    forget(start, start + size);
    return next(&next_mremap, "mremap")(start, size, new_size, flags, place, unused);
}

EXPORT uintptr_t interposed_sbrk(intptr_t increment) __asm__("sbrk");
uintptr_t interposed_sbrk(intptr_t increment)
{
    bool is_allocators = is_allocator(CALLER);
    uintptr_t old = next(&next_sbrk, "sbrk")((uintptr_t)increment, 0, 0, 0, 0, 0);
    if (old != UINTPTR_MAX && increment < 0)
        forget(old + (uintptr_t)increment, old);
    else if (old != UINTPTR_MAX && is_allocators)
        remember(old, old + (uintptr_t)increment, true);
    return old;
}
