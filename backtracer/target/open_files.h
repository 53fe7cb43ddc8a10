/*
 * A file that has no path, such as a memfd or a deleted library, reached through a descriptor that
 * the process still holds.
 *
 * Opening a pipe or a device has effects, and looking at a file on a hung mount never ends. So a
 * descriptor is opened only once /proc has said that it is of the file that is wanted.
 */
#pragma once

#include "backtracer/target/target.h"

/* Owns `fd`, which may be -errno. True ends the search. */
typedef bool open_file_taker(void *argument, int fd);

/* Offers each file that seems to be the one behind `mapping`. The taker must verify it. */
void open_files_offer(struct target *target, const struct mapping *mapping, open_file_taker *take,
                      void *argument);

/* Returns 0, ENOENT if the process's list does not have the mount, or another errno. */
int open_files_device_of_mount(struct target *target, uint64_t mount, dev_t *device);
