/* Paths that end in a call: through a pointer to a function, or through a vtable. */
#pragma once

#include "backtracer/symbols/expression/path.h"

/* What stands between the brackets of a call to a function, or to one of that type. */
const char *call_path_arguments(struct dwarf_entry function);

/* Adds the brackets of a call to a path that ends at a pointer to a function. */
struct path call_path_of(struct path_finder *finder, struct path function);

/* From an object's pointer to its vtable to the method at that distance into the table. */
struct path call_path_into_vtable(struct path_finder *finder, struct path at, struct sum distance);
