/*
 * Structs, classes and unions, and Rust's tuples and enums. A record inside another is "{...}".
 * Tuples and enums have no names to show, and do not count as a level.
 */
#pragma once

#include "backtracer/symbols/values/printer.h"

/* The type is resolved. */
void records_print(struct printer *printer, struct object record);
