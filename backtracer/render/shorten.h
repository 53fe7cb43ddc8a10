/* Makes names and paths easier to read. What is left out is marked with "...". */
#pragma once

#include "backtracer/util/buffer.h"

/*
 * A C++ or Rust name in `room` bytes if it can be: it loses template arguments, innermost first,
 * and then parameters. The names of its scopes always stay.
 */
void shorten_name(struct buffer *into, const char *name, size_t room);

/* Without "./" and "dir/../". This is for show: through a symbolic link it is another file. */
void shorten_path(struct buffer *into, const char *path);
