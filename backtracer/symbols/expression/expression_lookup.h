/* A worker's answer to a question about a fault in its image (report/question.h). */
#pragma once

#include "backtracer/report/question.h"
#include "backtracer/symbols/calls/call_survey.h"

struct expression_lookup {
    const struct elf_file *image_file, *debug_file; /* either may be closed */
    struct loaded_symbols symbols;
    struct source_lookup *source; /* NULL without DWARF */
    struct call_survey *survey;   /* what has been found already */
};

/* The answer's strings are in the arena, or last as long as the files. */
struct answer expression_lookup_answer(const struct expression_lookup *lookup,
                                       struct question question, struct arena *arena);
