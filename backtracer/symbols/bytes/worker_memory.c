#include "backtracer/symbols/bytes/worker_memory.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include "backtracer/base/guard.h"
#include "backtracer/base/macros.h"

/* AddressSanitizer's heap is many times the real one, and it dies of a refused mapping. */
#ifdef __SANITIZE_ADDRESS__
#define LIMIT_HEAP false
#else
#define LIMIT_HEAP true
#endif

enum {
    AMPLE_FACTOR = 64
};

/* Process-wide, like the resource limit that it steers. */
static struct {
    bool limited;
    uint64_t left;   /* for the heap's growth and further spending together */
    uint64_t exempt; /* what RLIMIT_DATA counts and we do not: inherited and reserved space */
    int statm;       /* -1 if the heap cannot be measured, and so is not limited */
} budget;

/* The bytes that count against RLIMIT_DATA, and the stack. */
static uint64_t data_size(void)
{
    char text[160] = "";
    uint64_t pages = 0;
    if (pread(budget.statm, text, sizeof text - 1, 0) > 0)
        sscanf(text, "%*s %*s %*s %*s %*s %" SCNu64, &pages);
    return pages * (uint64_t)getpagesize();
}

static void limit_heap(void)
{
    struct rlimit limit;
    if (!budget.limited || budget.statm < 0 || getrlimit(RLIMIT_DATA, &limit) != 0)
        return;
    limit.rlim_cur = MIN(budget.exempt + budget.left, limit.rlim_max);
    setrlimit(RLIMIT_DATA, &limit);
}

void worker_memory_limit(uint64_t bytes)
{
    budget.limited = bytes <= INT64_MAX;
    if (!budget.limited)
        return;
    budget.left = bytes;
    budget.statm = LIMIT_HEAP ? open("/proc/self/statm", O_RDONLY | O_CLOEXEC) : -1;
    budget.exempt = data_size();
    limit_heap();
}

void *worker_memory_reserve(size_t size)
{
    budget.exempt += size;
    limit_heap();
    int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
    void *space = mmap(NULL, size, PROT_READ | PROT_WRITE, flags, -1, 0);
    if (space == MAP_FAILED)
        guard_abandon(GUARD_OUT_OF_MEMORY);
    /* Or one written byte could cost two megabytes. */
    madvise(space, size, MADV_NOHUGEPAGE);
    return space;
}

static uint64_t heap_size(void)
{
    return less_or_zero(data_size(), budget.exempt);
}

void worker_memory_spend(uint64_t size)
{
    if (!budget.limited)
        return;
    if (heap_size() + size > budget.left)
        guard_abandon(GUARD_OUT_OF_MEMORY);
    budget.left -= size;
    limit_heap();
}

bool worker_memory_spend_if_ample(uint64_t size)
{
    if (budget.limited && size > less_or_zero(budget.left, heap_size()) / AMPLE_FACTOR)
        return false;
    worker_memory_spend(size);
    return true;
}

void worker_memory_refund(uint64_t size)
{
    budget.left += size;
    limit_heap();
}
