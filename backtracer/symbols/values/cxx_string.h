/*
 * std::string and its wide kin, by their ABI. Clang only declares the type, and leaves defining it
 * to the library, whose DWARF is rarely at hand.
 */
#pragma once

#include "backtracer/symbols/values/printer.h"

struct cxx_string_layout {
    enum {
        CXX_STRING_GNU,
        CXX_STRING_GNU_SHARED, /* _GLIBCXX_USE_CXX11_ABI=0 */
        CXX_STRING_LLVM,
    } abi;
    size_t size, character_size;
};

/* Both take a peeled type, and are false if it is no string that we know. */
bool cxx_string_layout_of(struct printer *printer, struct dwarf_entry type,
                          struct cxx_string_layout *layout);
bool cxx_string_print(struct printer *printer, struct object string);
