/* The variables that lie in an image, and the symbols that its code reaches through its tables. */
#pragma once

#include "backtracer/symbols/calls/call_survey.h"
#include "backtracer/symbols/expression/bindings.h"

/* Set the first six members, and zero the rest. */
struct globals {
    struct source_lookup *source;
    const struct elf_file *image_file; /* may be closed */
    struct loaded_symbols symbols;
    struct source_unit *unit;
    struct call_survey *survey;
    struct dwarf_entry function;
    size_t search_count;
};

/*
 * The variable that an address may be in. False if there is none. It is final only if it leaves
 * nothing pending (see dwarf_file.h).
 */
bool globals_find(struct globals *globals, const struct sum *address, struct binding *binding);

/* The symbol whose address the loader puts at `slot`, or NULL. */
const char *globals_import_at(const struct elf_file *image_file, uint64_t slot);
