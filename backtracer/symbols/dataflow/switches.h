/*
 * The tables that a function's switches jump through. A case that the one before it falls into
 * looks like the middle of straight code, until its table has been read.
 */
#pragma once

#include "backtracer/symbols/dataflow/code.h"

/* Of an address as the image's file numbers it. */
typedef bool constant_reader(const void *source, uint64_t address, void *into, size_t size);

void switches_link(struct code *code, constant_reader *read, const void *source,
                   struct arena *arena);
