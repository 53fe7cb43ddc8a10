/*
 * A core's memory map. Segments give the extent and the rights of most mappings, but gcore has none
 * for code that it left out. Nothing in a core labels the stack or the heap. Only a core of our own
 * has the map as it was.
 */
#pragma once

#include "backtracer/target/core/core_images.h"

/* `program_break` is where the heap ends, or 0. */
void core_map_build(struct memory_map *map, struct core_images *images, uint64_t program_break);
