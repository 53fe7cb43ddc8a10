/*
 * Whether a tracked process has crashed of a block that it had freed. Only the faulting operand
 * counts as evidence, or a crash inside the allocator: any other register may be stale.
 */
#pragma once

#include "backtracer/inspect/cause/provenance.h"

/* It adds sites to the report, so it comes before their names are sought. */
void misuse_find(struct inspection *inspection, const struct signal_info *signal,
                 const struct bad_operand *operand);
