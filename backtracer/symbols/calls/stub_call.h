/* The name that a call through the PLT gives, for callers whose DWARF lists no call sites. */
#pragma once

#include "backtracer/base/arena.h"
#include "backtracer/symbols/elf/elf_file.h"

/* NULL unless the call before `return_address` goes to a stub. */
const char *stub_call_name(const struct elf_file *image_file, uint64_t return_address,
                           struct arena *arena);
