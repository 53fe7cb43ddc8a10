/* Names and lines from the table that Go's runtime keeps for itself, which survives stripping. */
#pragma once

#include "backtracer/symbols/elf/address_list.h"
#include "backtracer/symbols/elf/elf_file.h"
#include "backtracer/symbols/results.h"

/* Returns how many of the addresses are in Go functions. */
size_t go_lookup_run(const struct elf_file *file, const struct address_list *addresses,
                     bool wants_lines, struct results *results);
