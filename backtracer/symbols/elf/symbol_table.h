/*
 * Function names from ELF symbol tables.
 *
 * A symbol names an address only if its extent holds it: in a stripped file the nearest symbol
 * is usually another function's. A function without a size, as assembly leaves them, holds its
 * first byte alone; nearest_symbol.h guesses at the rest.
 */
#pragma once

#include <string.h>

#include "backtracer/report/report.h"
#include "backtracer/symbols/elf/address_list.h"
#include "backtracer/symbols/elf/elf_file.h"

struct symbol_match {
    const char *name; /* in the table's strings; NULL if no symbol holds the address */
    uint64_t start;
    bool is_local;
    bool is_guess;
    bool is_untyped;
};

/* Takes the symbol if it starts later than the match does, or is a better name for that place. */
void symbol_match_improve(struct symbol_match *match, const char *name, const Elf64_Sym *symbol);

/* The file's table of `type`, SHT_SYMTAB or SHT_DYNSYM. Empty if it has no sound one. */
struct loaded_symbols symbol_table_of(const struct elf_file *file, uint32_t type);

/* The whole table, or else that of the exports. */
struct loaded_symbols symbol_table_best(const struct elf_file *file);

/* Returns the symbol's name. NULL if it has none, or there is no such symbol. */
static inline const char *symbol_table_read(const struct loaded_symbols *table, size_t index,
                                            Elf64_Sym *symbol)
{
    if (index >= table->count)
        return NULL;
    /* The table need not be aligned. */
    memcpy(symbol, (const char *)table->symbols + index * sizeof *symbol, sizeof *symbol);
    bool has_name = symbol->st_name && symbol->st_name < table->strings_size;
    return has_name ? table->strings + symbol->st_name : NULL;
}

/*
 * Improves `matches`, which is parallel to `addresses`, with what the table knows. The innermost
 * symbol wins, and among aliases the name that a caller would write. False if there were too many
 * split-off pieces of functions to find that name for each.
 */
bool symbol_table_match(const struct loaded_symbols *table, const struct address_list *addresses,
                        struct symbol_match *matches);
