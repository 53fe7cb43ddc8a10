/*
 * glibc's malloc, from 2.32 to 2.43 on 64-bit CPUs, read without its debug symbols. Every structure
 * is checked before it is believed, and a layout that we do not know gets a note and no graph.
 */
#pragma once

#include "backtracer/inspect/heap/graph/graph.h"

bool glibc_is_in(const struct image *image);
bool glibc_walk(struct heap *heap, const struct image *image);
