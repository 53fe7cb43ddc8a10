/*
 * From a JSON report back to the model: the inverse of render/json.c.
 *
 * Only frames that have no source position become sites for the symbols stage. The rest were
 * resolved where the program ran, and stay as they are.
 */
#pragma once

#include "backtracer/report/report.h"

/* Returns NULL, or why the report cannot be read. It keeps pointers into `tree`. */
const char *report_read(struct report *report, struct json *tree);
