/*
 * The floating-point registers that callees preserve, as on arm64. The unwinder does not follow
 * them, so the one that a variable is in is sought when it is needed: in the innermost callee's
 * registers, unless one on the way there has saved it.
 */
#pragma once

#include "backtracer/symbols/variables/evaluator.h"

/* The evaluator's `find_saved`, for a frame that is a struct query_frame in a reader. */
bool saved_vectors_find(struct evaluation evaluation, uint64_t number, uint64_t *value);
