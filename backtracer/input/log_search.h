/* Finds the JSON reports in a file of any length: a report, or a log in any of the usual forms. */
#pragma once

#include "backtracer/input/listener.h"

/* In stored bytes, of all the files that are being searched. */
struct log_progress {
    uint64_t done, total;
};

struct log_search {
    size_t reports;   /* one that goes on in the next file counts in both */
    uint64_t size;    /* that was read, as it is stored */
    char *problem;    /* why there may have been more reports, as a whole message. To be freed */
    const char *hint; /* what the input seems to be instead, for when it holds no report */
};

struct log;

struct log_file {
    int fd;
    const char *name; /* which must last as long as the log */
    struct log_progress before;
    bool goes_on; /* the log was rotated here, so what is unfinished waits for the next file */
};

/* `*log` is NULL, or what the file before left there. It is NULL again unless this one goes on. */
struct log_search log_search(struct log **log, struct log_file file,
                             const struct report_listener *listener);

/* For when the next file cannot be had. */
void log_search_abandon(struct log **log);
