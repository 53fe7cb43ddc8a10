/*
 * A worker's search for the facts of call_facts.h.
 *
 * Most call sites name the function of the next frame, and cost only that name. More is read only
 * for one that names a function in which no frame is, and for what the parent asks about.
 */
#pragma once

#include "backtracer/symbols/calls/function_symbols.h"
#include "backtracer/symbols/calls/hidden_twins.h"
#include "backtracer/symbols/dwarf/call_site.h"
#include "backtracer/symbols/dwarf/source_lookup.h"

/* Set the first nine members, and zero the rest. */
struct call_survey {
    struct loaded_symbols table;
    const struct address_list *addresses;
    const struct symbol_match *matches; /* parallel to those, as the next three arrays are */
    struct results *results;
    bool demangle;
    const struct elf_file *image_file;
    bool may_linker_fold;
    bool may_linker_hide;
    struct source_lookup *source; /* NULL without DWARF */

    const struct source_finding *findings;
    struct call_site *calls;
    struct site_facts *facts;
    struct call_node *nodes;
    size_t node_count;
    struct sequence_starts sequence_starts;
    struct address_table foldings; /* the answers of folded_code_is_at() */
    struct arena arena;
};

/* `findings` is NULL without DWARF. */
void call_survey_begin(struct call_survey *survey, const struct source_finding *findings);

/* For each round in which the addresses are named, so that one pass loads the strings of both. */
void call_survey_name_targets(struct call_survey *survey);

/* Sends the facts of each address, and then the nodes that their calls or `asked` need. */
void call_survey_finish(struct call_survey *survey, const struct call_node *asked);

void call_survey_deinit(struct call_survey *survey);
