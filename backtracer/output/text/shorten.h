/* Makes names and paths easier to read. */
#pragma once

#include "backtracer/base/buffer.h"

/*
 * A C++ or Rust name in `room` bytes if it can be. It loses the scopes of the names in its
 * brackets, then template arguments, innermost first, and then parameters. Its own scopes stay.
 */
void shorten_name(struct buffer *into, const char *name, size_t room);

/* Without "./" and "dir/../". This is for show: through a symbolic link it is another file. */
void shorten_path(struct buffer *into, const char *path);
