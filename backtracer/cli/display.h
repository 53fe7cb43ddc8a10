/* How a command shows a report that was made elsewhere: with the symbols and terminal of here. */
#pragma once

#include "backtracer/report/report.h"
#include "protocol/options.h"

/* For the frames that lack them, by build ID. */
void display_add_symbols(struct report *report, const struct options *options);

/* On stdout. If that fails, it ends the program with status 1. */
void display_report(const struct report *report, const struct options *options, bool follows_one);
void display_write(const char *text, size_t size);
