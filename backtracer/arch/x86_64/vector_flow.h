/* What the instructions for vectors and floating point do to memory and to general registers. */
#pragma once

#include "backtracer/arch/x86_64/decode.h"

struct vector_flow {
    unsigned size; /* of the operand in memory, or 0 if that is not known */
    bool stores;
    bool has_vector_index; /* so the address is not known */
    uint64_t clobbered;
};

/* For x87's, and those of the escaped maps that flow.c does not know. */
struct vector_flow vector_flow_of(const struct instruction *instruction);
