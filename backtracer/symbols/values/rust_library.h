/* The short forms of Rust's slices, and of the types of its standard library. */
#pragma once

#include "backtracer/symbols/values/printer.h"

/* The type is resolved. False, with nothing printed, if it has no short form or an unknown shape.
 */
bool rust_library_print(struct printer *printer, struct object record);
