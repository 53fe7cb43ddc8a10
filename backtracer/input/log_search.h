/* Finds the JSON reports in a file of any length: a report, or a log in any of the usual forms. */
#pragma once

#include <stdio.h>

#include "backtracer/input/report_finder.h"

struct log_search {
    size_t reports;
    int error;        /* why reading stopped early, as an errno */
    const char *hint; /* what the input seems to be instead, for when it holds no report */
};

struct log_search log_search(FILE *input, const char *name, const struct report_listener *listener);
