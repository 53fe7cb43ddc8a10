/*
 * From a variable's entry to its value in one frame. Like all that reads DWARF, this is final only
 * if it leaves nothing pending (see dwarf_file.h).
 */
#pragma once

#include "backtracer/symbols/variables/evaluator.h"
#include "backtracer/symbols/variables/value.h"

/* It is found if any piece is. What is not in the process's memory is kept in `arena`. */
enum outcome locate_variable(struct evaluation evaluation, struct dwarf_entry variable,
                             struct arena *arena, struct value *value);

/* The same for a value of `size` bytes, which may be 0 if that is unknown. It gets no type. */
enum outcome locate_by_expression(struct evaluation evaluation, struct reader expression,
                                  uint64_t size, struct arena *arena, struct value *value);

/* The length of one dimension of an array, where the program computes it. */
bool locate_element_count(struct evaluation evaluation, struct dwarf_entry *subrange,
                          uint64_t *count);
