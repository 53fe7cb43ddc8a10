/* The linkage names that the demanglers of C++ and Rust do not read, or not well. */
#pragma once

#include <stdbool.h>

#include "backtracer/base/buffer.h"

/* Each `append` is false, and appends nothing, unless it can read the name. */

/* A procedure of a module, by gfortran or flang: `physics::step`. */
bool mangling_is_fortran(const char *name);
bool mangling_append_fortran(struct buffer *text, const char *name);

/* `physics.step(int)`, as D's own traces have it. */
bool mangling_is_d(const char *name);
bool mangling_append_d(struct buffer *text, const char *name);

/*
 * A compiler splits a C++ coroutine into pieces that resume and destroy it. This cuts the name of
 * a piece down to that of the coroutine, in place, and leaves any other name alone.
 */
void mangling_reduce_coroutine(char *name);
