/* How full a cgroup's memory is, in bytes. What is unknown, or there is none of, is zero. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct memory_use {
    int64_t used; /* without `reclaimable` */
    int64_t limit;
    int64_t throttled_at; /* memory.high */
    int64_t reclaimable;  /* pages, dentries and inodes that the kernel can drop at once */
    /* Parts of `used`. */
    int64_t anonymous;
    int64_t shared; /* tmpfs and shared memory */
    int64_t kernel;
    int64_t swapped; /* not part of it */
    /* Whoever makes a report adds these. */
    int64_t process;      /* what the report's process has resident, mapped files aside */
    int64_t mark;         /* where the alarm was set */
    bool is_of_processes; /* `used` is what the program's processes have, and no cgroup's */
};
