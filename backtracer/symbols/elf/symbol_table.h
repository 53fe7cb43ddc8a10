/*
 * Function names from ELF symbol tables.
 *
 * A symbol names an address only if its extent holds it: in a stripped file the nearest symbol
 * is usually another function's. A function without a size, as assembly leaves them, holds its
 * first byte alone.
 */
#pragma once

#include "backtracer/report/report.h"
#include "backtracer/symbols/elf/address_list.h"
#include "backtracer/symbols/elf/elf_file.h"

struct symbol_match {
    const char *name; /* in the table's strings; NULL if no symbol holds the address */
    uint64_t start;
    bool is_local;
};

/* The file's table of `type`, SHT_SYMTAB or SHT_DYNSYM. Empty if it has no sound one. */
struct loaded_symbols symbol_table_of(const struct elf_file *file, uint32_t type);

/*
 * Improves `matches`, which is parallel to `addresses`, with what the table knows. The innermost
 * symbol wins, and among aliases the name that a caller would write. False if there were too many
 * split-off pieces of functions to find that name for each.
 */
bool symbol_table_match(const struct loaded_symbols *table, const struct address_list *addresses,
                        struct symbol_match *matches);
