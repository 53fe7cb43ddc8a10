/* Makes the contents of a cache entry (see cache_format.h). */
#pragma once

#include <stdio.h>

#include "backtracer/symbols/find/debug_search.h"

/*
 * Writes `debug_file`, and the files that `search` finds its DWARF to need, to an empty `output`.
 * `scratch`, which must be empty and readable too, takes the contents before they are packed.
 * Returns NULL, or a message to be freed. For a process of its own: what this allocates is released
 * by exiting.
 */
char *cache_writer_run(int output, FILE *scratch, const struct debug_search *search,
                       const struct elf_file *debug_file);
