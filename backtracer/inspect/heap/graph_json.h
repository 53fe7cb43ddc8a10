/* The whole graph as JSON. It can be gigabytes, so it is written in pieces. */
#pragma once

#include "backtracer/base/json/writer.h"
#include "backtracer/inspect/heap/graph/graph.h"

/* The `objects`, `edges` and `roots` of the report. `flush` is called every so often. */
void graph_json_write(const struct heap *heap, struct json_writer *json, void (*flush)(void *),
                      void *argument);
