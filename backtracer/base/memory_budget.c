#include "backtracer/base/memory_budget.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/resource.h>

#include "backtracer/base/expendable.h"
#include "backtracer/base/macros.h"
#include "protocol/cgroup.h"
#include "protocol/options.h"

/* Left for the group's other processes, and for what the kernel spends on ours. */
enum {
    MARGIN_BYTES = 1 << 20,
    MARGIN_DIVISOR = 4,
    /* The limit counts what is allocated, and the budget only what is touched. */
    UNTOUCHED_BYTES = 1 << 20,
};

static long read_text(const char *path, char *text, size_t capacity)
{
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    ssize_t length = fd < 0 ? -1 : read(fd, text, capacity - 1);
    text[MAX(length, 0)] = '\0';
    return length;
}

/* Zero without /proc. getrusage() is no help: its peak is inherited from the crashed program. */
static uint64_t private_size(void)
{
    char text[160];
    uint64_t resident = 0, shared = 0;
    if (read_text("/proc/self/statm", text, sizeof text) > 0)
        sscanf(text, "%*s %" SCNu64 " %" SCNu64, &resident, &shared);
    return less_or_zero(resident, shared) * (uint64_t)getpagesize();
}

struct memory_budget memory_budget_for(int64_t max_memory)
{
    if (max_memory != OPTION_AUTO)
        return (struct memory_budget){max_memory < 0 ? UINT64_MAX : (uint64_t)max_memory};
    uint64_t headroom = cgroup_headroom("/proc/self/cgroup", read_text);
    if (headroom == UINT64_MAX)
        return (struct memory_budget){UINT64_MAX};
    /* The group has been charged already for what we use now. */
    uint64_t margin = MARGIN_BYTES + headroom / MARGIN_DIVISOR;
    return (struct memory_budget){private_size() + less_or_zero(headroom, margin)};
}

uint64_t memory_budget_left(struct memory_budget budget, uint64_t reserved)
{
    if (budget.ceiling == UINT64_MAX)
        return UINT64_MAX;
    return less_or_zero(budget.ceiling, private_size() + reserved);
}

void memory_budget_enforce(struct memory_budget budget)
{
    become_expendable();

#ifndef __SANITIZE_ADDRESS__ /* which dies of a refused mapping */
    char text[160];
    uint64_t data_pages;
    struct rlimit limit;
    if (budget.ceiling > INT64_MAX || read_text("/proc/self/statm", text, sizeof text) <= 0 ||
        sscanf(text, "%*s %*s %*s %*s %*s %" SCNu64, &data_pages) != 1 ||
        getrlimit(RLIMIT_DATA, &limit) != 0)
        return;
    uint64_t most =
        data_pages * (uint64_t)getpagesize() + memory_budget_left(budget, 0) + UNTOUCHED_BYTES;
    limit.rlim_cur = MIN(most, limit.rlim_cur);
    setrlimit(RLIMIT_DATA, &limit);
#else
    (void)budget;
#endif
}
