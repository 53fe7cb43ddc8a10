/* Where a report goes, and how the hook writes its own few lines there. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "protocol/crash_context.h"
#include "runtime-hook/sys/line.h"

/* Makes a path from the options absolute, as it would have been at load. Returns its length. */
size_t output_resolve_path(char *into, size_t capacity, const char *path);

/*
 * False if the program closed stdout or stderr, also where the number has since gone to what looks
 * like a database or a connection: a report must not be written into those.
 */
bool output_is_still_stream(int fd);

/* Before a filter may forbid the question. */
void output_remember_streams(void);

/*
 * Opens "stderr", "stdout", a file, or a new file in a directory, named for the process and the
 * moment. Returns the descriptor, or -errno.
 */
int output_open(const char *destination, bool is_json, const struct crash_context *context);

/* Waits its turn, until `until` at most, so that two reports in one file do not interleave. */
void output_lock(int fd, int64_t until);

/* False if the line is not out by `until`. */
bool output_write(int fd, const struct line *line, int64_t until);
