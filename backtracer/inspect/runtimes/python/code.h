/* Code objects: their names, and the line of each instruction. Each is read once. */
#pragma once

#include "backtracer/inspect/runtimes/python/objects.h"

struct python_code {
    const char *function, *file;
    bool is_coroutine;
    uint32_t first_line;
    const uint8_t *lines; /* the table. NULL if it cannot be read */
    size_t lines_size;
};

/* NULL unless there is a sound code object at `address`. */
const struct python_code *python_code_at(struct python *python, uint64_t address);

/* `unit` counts two-byte units of bytecode. 0 if the instruction has no line. */
uint32_t python_code_line(struct python *python, const struct python_code *code, uint64_t unit);
