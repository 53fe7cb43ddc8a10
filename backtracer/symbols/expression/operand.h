/* Answers a question, given the function's code and its DWARF. */
#pragma once

#include "backtracer/symbols/expression/library_calls.h"
#include "backtracer/symbols/expression/naming.h"

struct operand_site {
    const struct question *question;
    struct trace *trace;
    int step;
    struct library_call call; /* for an argument */
};

/*
 * By the variables of one scope. It is empty if they do not name the operand, and final only if it
 * leaves nothing pending (see dwarf_file.h).
 */
struct answer operand_name(const struct operand_site *site, struct naming *naming);
