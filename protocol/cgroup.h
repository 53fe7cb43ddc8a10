/*
 * How much more memory a process's control groups will let it have. The hook asks too, so this
 * uses no libc and no heap.
 *
 * It reads cgroup v1 or v2 under the standard mounts. What cannot be read sets no limit.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* Reads the start of a file as a string, which is empty on failure. The result is not used. */
typedef long cgroup_file_reader(const char *path, char *text, size_t capacity);

/*
 * The least over the group and its ancestors, with droppable page cache as free; or UINT64_MAX.
 * `memberships` is the path of a /proc/PID/cgroup.
 */
uint64_t cgroup_headroom(const char *memberships, cgroup_file_reader *read_file);
