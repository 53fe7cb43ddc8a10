/* What is done with a heap: it is read as a graph, and then summarised or written out. */
#pragma once

#include "backtracer/base/json/writer.h"
#include "backtracer/base/memory_budget.h"
#include "backtracer/inspect/heap/graph/graph.h"
#include "backtracer/report/view.h"

/* The two passes. The second adds the summary to the report, and needs the process no more. */
void heap_inspection_read(struct heap *heap, struct deadline deadline, struct memory_budget memory);
void heap_inspection_analyse(struct heap *heap);

/* False, with a note in the report, if there is no heap that we understand. */
bool heap_read(struct heap *heap);

/* Gives the report its heap summary. `asked` is an object to explain, or NO_NODE. */
void heap_summarise(const struct heap *heap, uint32_t asked, struct report *report);

/* The `objects`, `edges` and `roots` of the report. A listener takes the text piece by piece. */
void graph_json_write(const struct document *document, struct json_writer *json);
