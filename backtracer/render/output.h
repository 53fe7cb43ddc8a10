/*
 * Writes rendered text to a descriptor that others may share, and that may be full, non-blocking
 * or broken. Each write is whole lines, and no more than a pipe keeps in one piece.
 */
#pragma once

#include <stdbool.h>

#include "backtracer/util/buffer.h"
#include "backtracer/util/deadline.h"

/* Returns 0, ETIMEDOUT or the error of write(). SIGPIPE must be blocked or ignored. */
int output_write(int fd, const char *text, size_t size, struct deadline deadline);
