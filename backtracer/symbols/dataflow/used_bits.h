/* A bit field is loaded with its neighbours. What the code then does with the word tells which. */
#pragma once

#include "backtracer/symbols/dataflow/trace.h"

/* The bits in memory that an access is for, or 0 if that is not known. */
uint32_t used_bits_find(struct trace *trace, int step, size_t move);
