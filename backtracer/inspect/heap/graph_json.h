/* The whole graph as JSON. It can be gigabytes, so it is written in pieces. */
#pragma once

#include "backtracer/base/json/writer.h"
#include "backtracer/inspect/heap/heap.h"

/* The members that say which node this is, in an object that is open. */
void graph_json_write_node(const struct heap *heap, struct json_writer *json, uint32_t node);

/* The members that say where an edge starts in its node, and where it leads. */
void graph_json_write_edge(const struct heap *heap, struct json_writer *json, uint32_t edge);

/* The `objects`, `edges` and `roots` of the report. `flush` is called every so often. */
void graph_json_write(const struct heap *heap, struct json_writer *json, void (*flush)(void *),
                      void *argument);
