/* The bits of a register that an instruction keeps, when it works on that register in place. */
#pragma once

#include "backtracer/arch/flow.h"

/* ubfx and sbfx take a field out, and bfi and bfxil replace one. */
struct flow_mask mask_of_bitfield(uint32_t code);

/* Of an `and` whose constant is one run of ones, rotated. */
struct flow_mask mask_of_logical(uint32_t code);
