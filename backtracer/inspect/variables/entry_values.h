/*
 * What a function was entered with, from the arguments that its caller's call site describes.
 *
 * Those are the function's own only if no tail call lies between the two frames. So the call must
 * lead to this very function, and no chain of tail calls may lead from it back to itself.
 */
#pragma once

#include "backtracer/symbols/variables/evaluator.h"

/* The evaluator's `find_passed`, for a frame that is a struct query_frame in a reader. */
bool entry_values_find(struct evaluation evaluation, struct passed passed, struct operand *value);
