/*
 * How much more memory this process's control groups will let it have.
 *
 * It reads cgroup v1 or v2 under the standard mounts. What cannot be read sets no limit.
 */
#pragma once

#include <stdint.h>

/* The least over the group and its ancestors, with droppable page cache as free; or UINT64_MAX. */
uint64_t cgroup_headroom(void);
