/* What grew between two summaries of a heap. */
#pragma once

#include "backtracer/report/accounts/census.h"
#include "backtracer/report/report.h"

/* NULL if `earlier` can be compared with others, or else why not, as in "says nothing of...". */
const char *heap_growth_check(const struct report *earlier);

/* Gives `later` its growth, with a note on what is left out. Returns NULL, or why there is none. */
const char *heap_growth_find(struct report *later, const struct report *earlier);

/* The biggest of a census's retainers, less those that others within them explain. */
struct census_table heap_growth_from_nothing(const struct census_table *table, struct arena *arena);
