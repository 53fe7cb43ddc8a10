/*
 * Names for what a call has returned, as in `find(...)->name`. Without optimisation, that is also
 * what a smart pointer's `->` and a container's `[]` are.
 */
#pragma once

#include "backtracer/symbols/expression/naming.h"

/* What lies at a distance from where the result points. */
struct path result_through(struct naming *naming, struct atom *result, struct sum distance,
                           struct goal goal);

struct path result_value(struct naming *naming, struct atom *result, struct goal goal);
