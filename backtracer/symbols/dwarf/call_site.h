/*
 * The calls that a function makes, as its DWARF lists them: DW_TAG_call_site, and the GNU form
 * that came before it.
 */
#pragma once

#include "backtracer/symbols/call_facts.h"
#include "backtracer/symbols/dwarf/scope.h"

struct call_site {
    struct dwarf_entry entry; /* its children are the arguments */
    uint64_t address;
    enum site_kind kind; /* clang gives a jump's own address, and not the one after it */
    bool is_tail_call;
    bool is_unnamed; /* it names neither a function nor a pointer, as when gcc calls an alias */
};

/* Those of one function with all that is inlined into it, by address. */
struct call_sites {
    struct call_site *all;
    size_t count, capacity;
    bool has_all_tail_calls;
};

void call_sites_init(struct call_sites *sites, struct dwarf_entry function);
void call_sites_deinit(struct call_sites *sites);

/* NULL if no call returns there. */
const struct call_site *call_sites_find(const struct call_sites *sites, uint64_t return_address);

/* These are final only if they leave nothing pending (see dwarf_file.h). */

/* `base_address` is as in scope_tree. */
struct call_target call_site_target(const struct call_site *site, uint64_t base_address);

/* The linkage name of a function, or else its plain one, or NULL. */
const char *call_site_function_name(struct dwarf_entry function);

/* Where the function is entered. 0 if it has no code, or the linker has dropped that. */
uint64_t call_site_function_entry(Dwarf_Die *function, uint64_t base_address);
