/* The short forms of the types of libstdc++ and libc++. */
#pragma once

#include "backtracer/symbols/values/printer.h"

/* The type is resolved. False, with nothing printed, if it has no short form or an unknown shape.
 */
bool cxx_library_print(struct printer *printer, struct object record);
