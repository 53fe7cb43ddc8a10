/*
 * Writes an ELF file again for quick lookups: compressed sections inflated, and the code, the
 * data and the DWARF about variables and macros left out. Sections keep their numbers.
 */
#pragma once

#include <stdio.h>

#include "backtracer/symbols/elf/elf_file.h"

/* Pads with zeros to a multiple of 8, and returns the offset. */
uint64_t elf_copy_align(FILE *output);

/* Appends the copy at an aligned offset. False if a section is corrupt. See ferror(). */
bool elf_copy_write(FILE *output, const struct elf_file *file);
