/*
 * Files, lines and inlined calls from DWARF.
 *
 * One pass over .debug_info visits the units that hold an address, and ends at the last of them.
 * Names come afterwards, in a few rounds, since they can lie anywhere (see dwarf_file.h).
 */
#pragma once

#include "backtracer/symbols/elf/symbol_table.h"
#include "backtracer/symbols/find/debug_search.h"

/*
 * Sends, through `search`, the calls at each address that `debug_file` describes. `symbols` is
 * parallel to `addresses`. For a worker only: what this allocates is released by exiting.
 */
void source_lookup_run(const struct debug_search *search, const struct elf_file *debug_file,
                       const struct address_list *addresses, const struct symbol_match *symbols,
                       bool demangle);
