/* One pass over the directory: it sends what may go now, and counts what is left. */
#pragma once

#include "backtracer/cli/send/courier.h"
#include "backtracer/cli/send/spool.h"

struct leftovers {
    size_t unsent;     /* reports, and files that are still being written */
    size_t unreadable; /* files */
};

/* The spool is fresh, and the marks are locked. */
struct leftovers round_run(struct courier *courier, struct spool *spool);
