/*
 * Who holds the file lock that a thread asks for. A stop takes the thread off the kernel's list of
 * waiters, so the holder is found as the kernel finds it: by a lock that conflicts.
 */
#pragma once

#include <fcntl.h>

#include "backtracer/base/deadline.h"
#include "backtracer/target/activity/descriptors.h"

enum lock_family {
    LOCK_FAMILY_FLOCK,
    LOCK_FAMILY_POSIX,
    LOCK_FAMILY_OFD,
};

struct file_lock {
    enum lock_family family;
    bool is_exclusive;
    uint64_t device, inode;
    uint64_t first, last; /* bytes */
    int32_t pid;          /* as /proc numbers the process that took it */
};

struct lock_request {
    struct file_lock lock;
    int32_t fd;
    struct file_lock own; /* one that the same open file has already, or zeroed */
};

/* While the process is held. flock(2) has a `range` of zeroes but for its type. */
bool lock_request_init(struct lock_request *request, struct descriptors *descriptors, int32_t tid,
                       int32_t fd, enum lock_family family, const struct flock *range);

/* This can take tens of milliseconds, so the process should be running again. */
bool lock_request_find_holder(const struct lock_request *request, const struct task_files *files,
                              struct deadline deadline, struct other_process *holder);

/* Whether the same holder stands in the way of both. */
bool lock_requests_are_alike(const struct lock_request *one, const struct lock_request *other);
