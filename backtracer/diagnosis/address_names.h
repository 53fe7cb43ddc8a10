/* Names for addresses in images, of variables as well as functions, from symbol tables alone. */
#pragma once

#include "backtracer/target/process.h"

struct named_address {
    uint64_t address;
    const char **name; /* gets "symbol", "symbol+0x8", or failing those "image+0x4020" */
};

/* Reorders `wanted`. An address outside every image is left unnamed. */
void address_names_find(struct process *process, struct named_address *wanted, size_t count,
                        bool demangle, struct arena *arena);
