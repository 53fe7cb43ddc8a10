/* The paths in an option's value, made absolute. */
#pragma once

#include "backtracer/base/arena.h"
#include "protocol/option_parser.h"

/* Whether the item's value holds a path that depends on the current directory. */
bool option_has_relative_path(const struct option_item *item);

/* The value with each such path starting from `directory`. */
const char *option_resolve_paths(struct arena *arena, const struct option_item *item,
                                 const char *directory);

/* Why one directory of debug-dir cannot be read, as an errno, or 0. The default may be absent. */
int option_debug_dir_error(const char *directory);
