/*
 * A ranking as text on stdout. A terminal gets one screen, with ages for times. Anything else gets
 * every bug on a line of its own, with whole fingerprints and dates.
 */
#pragma once

#include "backtracer/cli/triage/ranking.h"

void table_print(struct ranking *ranking, const struct options *options);

/* Only the heading and the rows, to go with other output. */
void table_print_rows(struct ranking *ranking, const struct options *options);
