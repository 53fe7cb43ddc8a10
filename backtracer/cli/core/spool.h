/* A core is read in no order, so one that is compressed or comes down a pipe is copied first. */
#pragma once

#include <stdbool.h>

#include "backtracer/base/buffer.h"

/*
 * A descriptor of the plain core that `fd` gives, or -1. A copy has no name, only its owner could
 * read it, and its zeros take no room.
 */
int core_spool(int fd, struct buffer *problem);
