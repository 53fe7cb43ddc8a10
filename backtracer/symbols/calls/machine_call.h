/* What an image's code tells of calls that its DWARF does not list. */
#pragma once

#include "backtracer/base/arena.h"
#include "backtracer/symbols/elf/elf_file.h"

/* Where the call or jump before `end` seems to go, or 0. */
uint64_t machine_call_target(const struct elf_file *image_file, uint64_t end);

/* Where the function at `start` goes, if all that it does is jump. Otherwise 0. */
uint64_t machine_call_jump(const struct elf_file *image_file, uint64_t start);

/* The import that is called. NULL unless the call before `return_address` goes to the PLT. */
const char *machine_call_import(const struct elf_file *image_file, uint64_t return_address,
                                struct arena *arena);
