/* Finds the JSON reports in a file of any length: a report, or a log in any of the usual forms. */
#pragma once

#include "backtracer/input/listener.h"

/* In stored bytes, of all the files that are being searched. */
struct log_progress {
    uint64_t done, total;
};

struct log_search {
    size_t reports;
    uint64_t size;    /* that was read, as it is stored */
    char *problem;    /* why there may have been more reports, as a whole message. To be freed */
    const char *hint; /* what the input seems to be instead, for when it holds no report */
};

struct log_search log_search(int fd, const char *name, const struct report_listener *listener,
                             struct log_progress before);
