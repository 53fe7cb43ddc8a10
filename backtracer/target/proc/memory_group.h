/*
 * The memory cgroup that we are in, and its ancestors, in v1 or v2 under the standard mounts. Each
 * is a level: ours is 0. Reading allocates nothing, so it is safe in a cgroup that is full.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "backtracer/base/memory_use.h"

enum {
    MEMORY_LEVELS_MAX = 16
};

struct memory_group {
    const struct memory_files *files;
    int levels[MEMORY_LEVELS_MAX]; /* directories, closed on exec */
    size_t level_count;
};

/* False, with no levels, if there is no memory controller to be seen. */
bool memory_group_init(struct memory_group *group);
void memory_group_deinit(struct memory_group *group);

struct memory_use memory_group_read(const struct memory_group *group, size_t level);

/* Much cheaper: only the limits, and `used` with the reclaimable cache still in it. */
struct memory_use memory_group_glance(const struct memory_group *group, size_t level);

/* Of the level with the least room under its limit, or of ours if none has a limit. */
struct memory_use memory_group_read_tightest(const struct memory_group *group);

/* How many of our group's processes the OOM killer has ended, for any limit; -1 if unknown. */
int64_t memory_group_oom_kills(const struct memory_group *group);

/* Whether it has groups beneath it, or other processes with more than `tolerance` bytes. */
bool memory_group_is_shared(const struct memory_group *group, int64_t tolerance);

/* What a process has resident, mapped files aside, or 0. */
int64_t memory_of_process(int32_t pid);
