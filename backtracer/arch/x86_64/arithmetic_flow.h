/* The flow of integer arithmetic, and of the calls and jumps that share its opcodes. */
#pragma once

#include "backtracer/arch/x86_64/flow_reading.h"

/* False if the instruction is of another kind. */
bool arithmetic_flow_read(struct reading *it);
