#include "backtracer/base/deadline.h"

#include <errno.h>
#include <limits.h>
#include <poll.h>
#include <time.h>

#include "backtracer/base/macros.h"

static bool is_never(struct deadline deadline)
{
    return deadline.at_ns == DEADLINE_NEVER.at_ns;
}

int64_t monotonic_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (int64_t)now.tv_sec * NS_PER_SECOND + now.tv_nsec;
}

struct deadline deadline_after(int64_t start_ns, int64_t duration_ms)
{
    if (duration_ms < 0)
        return DEADLINE_NEVER;
    return (struct deadline){start_ns + duration_ms * NS_PER_MS};
}

struct deadline deadline_share(struct deadline deadline, int percent)
{
    if (is_never(deadline))
        return deadline;
    int64_t now = monotonic_ns();
    return (struct deadline){now + (deadline.at_ns - now) / 100 * percent};
}

bool deadline_passed(struct deadline deadline)
{
    return monotonic_ns() >= deadline.at_ns;
}

int deadline_poll_timeout(struct deadline deadline)
{
    if (is_never(deadline))
        return -1;
    int64_t left_ms = (deadline.at_ns - monotonic_ns() + NS_PER_MS - 1) / NS_PER_MS;
    return (int)MAX(0, MIN(left_ms, INT_MAX));
}

bool deadline_wait(struct deadline deadline, int fd, short events)
{
    struct pollfd watch = {.fd = fd, .events = events};
    return TEMP_FAILURE_RETRY(poll(&watch, 1, deadline_poll_timeout(deadline))) > 0;
}
