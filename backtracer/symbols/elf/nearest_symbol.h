/*
 * Guesses at the names of functions whose symbols have no size, as assembly leaves them.
 *
 * Such a symbol is taken to reach to the next sign of other code: a symbol, the edge of an unwind
 * record, or the end of its section. A stripped file has lost most of those symbols, so there it
 * takes evidence: one unwind record that holds both, or code that runs straight to the address.
 */
#pragma once

#include "backtracer/symbols/elf/symbol_table.h"

/* Sets only matches that have no name, and marks them as guesses. Either file may be closed. */
void nearest_symbol_match(const struct elf_file *image_file, const struct elf_file *debug_file,
                          const struct address_list *addresses, struct symbol_match *matches);
