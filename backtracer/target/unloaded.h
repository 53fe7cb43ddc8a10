/*
 * Libraries that dlclose() has unloaded. Nothing lists them, but glibc's record of one is a large
 * block that it frees without clearing, and that lies on the heap until something else needs it.
 */
#pragma once

#include "backtracer/base/deadline.h"
#include "backtracer/target/process.h"

/*
 * The name by which the library at `address` was opened. NULL unless exactly one is found in the
 * first `search_size` bytes of malloc's memory.
 */
const char *unloaded_library_at(struct process *process, uint64_t address, uint64_t search_size,
                                struct deadline deadline, struct arena *arena);
