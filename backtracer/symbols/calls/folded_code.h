/*
 * Functions that a compiler or a linker has folded into one copy of their identical code.
 *
 * Their symbols have one address, as a function's aliases do. They are told from aliases by names
 * that demangle differently, or else by each having a definition in the DWARF. A linker keeps the
 * lines of each, but only gold keeps the addresses of their inlined calls and call sites. gcc
 * keeps nothing but the declaration. mold may keep no symbol: see hidden_twins.h.
 */
#pragma once

#include "backtracer/symbols/calls/call_survey.h"

struct folded_code {
    struct call_survey *survey;
    uint64_t address;
    const struct function_symbols *symbols;
    const struct source_finding *finding; /* what a plain lookup gave; NULL without DWARF */
    const char *usual_symbol; /* likewise. It comes first of twins that are known equally well */
    uint64_t start;           /* of the symbols */
};

/* Whether the file says that it is from gold, lld or mold. GNU ld folds nothing. */
bool folded_code_is_linker_able(const struct elf_file *file);

/* Whether it is from mold, whose newer releases drop the symbols of what they fold away. */
bool folded_code_may_linker_hide(const struct elf_file *file);

/* Gives `facts` its twins, the best described first, if the code is folded. */
void folded_code_describe(const struct folded_code *code, struct site_facts *facts);

/*
 * For an address that is not among the survey's. `finding` is what a plain lookup gave. The first
 * question about an address may load what is pending (see dwarf_file.h).
 */
bool folded_code_is_at(struct call_survey *survey, uint64_t address,
                       const struct source_finding *finding);

/*
 * If the code is folded, sets the last two to those of the twin that is called `name`. False if
 * the DWARF does not describe that one's code.
 */
bool folded_code_choose(const struct folded_code *code, const char *name,
                        struct source_finding *finding, const char **symbol);
