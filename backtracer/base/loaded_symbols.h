/* An ELF symbol table with its strings, from a file or copied from the target's memory. */
#pragma once

#include <stddef.h>

struct loaded_symbols {
    const void *symbols; /* Elf64_Sym */
    size_t count;
    const char *strings; /* the last byte is a NUL */
    size_t strings_size;
};
