/* A function's name as fingerprints spell it. People store those, so it stays as it first was. */
#pragma once

#include "backtracer/report/report.h"

/* `name` is the call's, or that of a function with the same code. The caller frees the result. */
char *fingerprint_name(const struct source_call *call, const char *name);
