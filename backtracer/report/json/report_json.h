/* The report as one line of JSON, in both directions. docs/report-format.md has the fields. */
#pragma once

#include "backtracer/base/buffer.h"
#include "backtracer/report/view.h"

/* Returns NULL, or why the report cannot be read. It keeps pointers into `tree`. */
const char *report_read(struct report *report, struct json *tree);

void json_render(const struct view *view, struct buffer *into);
