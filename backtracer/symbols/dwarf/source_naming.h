/*
 * From what was found at an address to the calls there, with their names and files. Both of these
 * belong in a loop over source_lookup_round().
 */
#pragma once

#include "backtracer/symbols/dwarf/source_lookup.h"

/* Gives `site` its calls, and returns them. The finding must have a unit; `symbol` may be NULL. */
struct source_call *source_naming_describe(struct source_lookup *lookup,
                                           const struct source_finding *finding, const char *symbol,
                                           struct site *site, struct arena *arena);

/* Sends the calls of each address of which nothing remains to be loaded, once. */
void source_naming_send(struct source_lookup *lookup, struct source_finding *findings,
                        const struct symbol_match *symbols, size_t count, bool is_last_round);

/* Where a function of `unit` is declared. 0 or NULL if the DWARF does not say. */
uint64_t source_naming_declared_line(struct dwarf_entry entry);
const char *source_naming_declared_file(const struct source_unit *unit, struct dwarf_entry entry,
                                        struct arena *arena);
