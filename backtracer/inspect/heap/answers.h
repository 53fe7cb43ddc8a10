/* What the graph says: the `heap.summary` of a report, as docs/heap.md describes it. */
#pragma once

#include "backtracer/inspect/heap/heap.h"

/* Works the answers out and gives them to the report. `asked` is an object to explain, or NO_NODE.
 */
void answers_add_to_report(const struct heap *heap, uint32_t asked, struct report *report);
