/* The `heap` member of a JSON report, in both directions. */
#pragma once

#include "backtracer/base/json/writer.h"
#include "backtracer/report/report.h"

/* `tree` is the whole report. */
void heap_json_read(struct report *report, struct json *tree);

/* `write_graph`, if set, adds every object and pointer. */
void heap_json_write(struct json_writer *json, const struct report *report,
                     void (*write_graph)(struct json_writer *json, void *graph), void *graph);
