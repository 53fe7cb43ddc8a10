/*
 * The name of a type as people write it, from the one that a compiler spells out: `std::string`,
 * `std::vector<int>` without its allocator, and `Vec<String>` without its paths.
 */
#pragma once

#include "backtracer/base/buffer.h"

void short_name_format(struct buffer *text, const char *name);
