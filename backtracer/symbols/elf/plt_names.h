/*
 * Names for the stubs through which an image calls other images, such as `memcpy@plt`. No symbol
 * lists them: a stub's code leads to a pointer, and that pointer's relocation to the function.
 */
#pragma once

#include "backtracer/base/arena.h"
#include "backtracer/symbols/elf/symbol_table.h"

/* Also in a debug file, where it has no contents. */
bool plt_names_is_stub_section(const struct elf_file *file, const Elf64_Shdr *section);

/* Whether the image leaves it to the loader where its calls of `function` go. */
bool plt_names_has_stub(const struct elf_file *file, const char *function);

/*
 * Sets the matches of the addresses that are in stubs. `debug_file` may be closed; it knows the
 * indirect functions that a stripped image does not export. The names are put in `arena`.
 */
void plt_names_match(const struct elf_file *image_file, const struct elf_file *debug_file,
                     const struct address_list *addresses, struct symbol_match *matches,
                     struct arena *arena);
