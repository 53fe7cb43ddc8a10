/* How a command shows a report: on its standard output, as that terminal wants it. */
#pragma once

#include "backtracer/report/report.h"
#include "protocol/options.h"

/* On stdout. If that fails, it ends the program with status 1. */
void display_report(const struct report *report, const struct options *options, bool follows_one);
void display_write(const char *text, size_t size);
