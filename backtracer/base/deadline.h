/* A moment on the monotonic clock by which some work must end. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum {
    NS_PER_MS = 1000000,
    NS_PER_SECOND = 1000000000
};

struct deadline {
    int64_t at_ns;
};

#define DEADLINE_NEVER ((struct deadline){INT64_MAX})

int64_t monotonic_ns(void);

/* `duration_ms` may be OPTION_UNLIMITED. */
struct deadline deadline_after(int64_t start_ns, int64_t duration_ms);

/* The moment when `percent` of the time that is left now will have passed. */
struct deadline deadline_share(struct deadline deadline, int percent);

bool deadline_passed(struct deadline deadline);

/* The time left as poll() takes it: rounded up, and -1 for never. */
int deadline_poll_timeout(struct deadline deadline);

/* Waits for poll `events` on `fd`, or for its failure. False if the deadline came first. */
bool deadline_wait(struct deadline deadline, int fd, short events);
