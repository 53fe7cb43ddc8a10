/* Integers, booleans, characters, floating-point numbers and enumerations. */
#pragma once

#include "backtracer/symbols/values/printer.h"

/* `object.type` is as declared. The bits are those of a bit field, or else both 0. */
void numbers_print(struct printer *printer, struct object object, uint64_t first_bit,
                   uint64_t bit_count);

/* The low `bit_count` bits of a constant attribute. */
bool numbers_read_constant(struct dwarf_entry *entry, unsigned attribute, uint64_t bit_count,
                           unsigned __int128 *constant);
