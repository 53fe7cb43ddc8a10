/* A function's code, from the process's memory and as far as its unwind table reaches. */
#pragma once

#include "backtracer/symbols/dataflow/code.h"
#include "backtracer/target/process.h"

/* Of the one that holds `address`. The code's own addresses are as its image's file numbers them.
 */
bool loaded_code_decode(struct process *process, uint64_t address, size_t size_max,
                        struct code *code, struct arena *arena);
