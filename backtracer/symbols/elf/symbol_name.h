/* From the name that the linker knows to the one that the programmer wrote. */
#pragma once

#include <stdbool.h>

#include "backtracer/base/buffer.h"

/* Follows the name of a function, for the stub that leads to it. It is no version. */
#define SYMBOL_STUB_SUFFIX "@plt"

enum {
    SYMBOL_NAME_MAX = 16 << 10 /* a longer name is cut, and ends in "..." */
};

/* Whether it has the form of a linkage name of C++, Rust, D or Fortran. */
bool symbol_name_is_mangled(const char *name);

bool symbol_name_is_rust(const char *name);

/* The length without a version, as in `fopen@@GLIBC_2.2.5`. */
size_t symbol_name_unversioned_length(const char *name);

/* Also without what a compiler adds to a piece or a copy of a function, as in `f.part.0.cold`. */
size_t symbol_name_stem_length(const char *name);

/* Among the names of one function, one with a lower number is more likely the public one. */
size_t symbol_name_obscurity(const char *name);

/* Appends the name to show. Without `demangle`, only the version is dropped. */
void symbol_name_format(struct buffer *text, const char *name, bool demangle);
