/* The name to show for a function that DWARF describes. */
#pragma once

#include "backtracer/base/buffer.h"
#include "backtracer/symbols/dwarf/dwarf_file.h"

/*
 * Appends nothing if the function has no name. `symbol` is what the symbol tables call it, or
 * NULL, as for an inlined call. The result is final only if it left nothing pending (see
 * dwarf_file.h). False if a cap cost it the name, or its outer qualifiers.
 */
bool function_name_format(struct buffer *text, const struct dwarf_entry *function,
                          const char *symbol, bool demangle);
