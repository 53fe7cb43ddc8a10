/* All the symbols of a function, and the function that a name stands for. */
#pragma once

#include "backtracer/symbols/call_facts.h"
#include "backtracer/symbols/elf/symbol_table.h"

enum {
    FUNCTION_SYMBOLS_MAX = 256
};

struct function_symbols {
    struct name_list all;
    struct name_list distinct; /* those that may well be of different functions */
    struct name_list doubtful; /* weak or reserved C names, which are mostly aliases */
    bool has_global;
};

/* Fills in zeroed `found`. It and `matches`, which say where each function starts, are parallel. */
void function_symbols_find(const struct loaded_symbols *table, const struct address_list *addresses,
                           const struct symbol_match *matches, struct function_symbols *found,
                           struct arena *arena);

struct resolved_target {
    enum node_kind kind; /* NODE_OPAQUE for any function of this image */
    uint64_t address;
    const char *symbol;
};

struct resolved_target function_symbols_resolve(const struct loaded_symbols *table,
                                                const struct call_target *target);

/* Whether they differ at most in their versions, or as pieces and copies of one function do. */
bool function_symbols_are_alike(const char *one, const char *other);

/*
 * The same, but `name` may be another variant of a constructor or destructor, or a plain name in
 * C++: gcc gives no other to what is local to a file.
 */
bool function_symbols_may_mean(const char *symbol, const char *name);
