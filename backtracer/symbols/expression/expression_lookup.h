/* A worker's answer to a question about a fault in its image (report/question.h). */
#pragma once

#include "backtracer/report/question.h"
#include "backtracer/symbols/dwarf/source_lookup.h"

struct expression_lookup {
    const struct elf_file *image_file, *debug_file; /* either may be closed */
    struct loaded_symbols symbols;
    struct source_lookup *source; /* NULL without DWARF */
    /* What has been found already. */
    const struct address_list *addresses;
    const struct source_finding *findings;
};

/* The answer's strings are in the arena, or last as long as the files. */
struct answer expression_lookup_answer(const struct expression_lookup *lookup,
                                       struct question question, struct arena *arena);
