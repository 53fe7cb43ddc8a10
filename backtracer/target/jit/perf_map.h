/*
 * The file in which a program names its generated code for perf: /tmp/perf-PID.map, with a line
 * "START SIZE NAME" for each piece. It only grows, so a later line overrides an earlier one.
 */
#pragma once

#include <stdio.h>

#include "backtracer/target/target.h"

enum {
    PERF_MAP_LINE_MAX = 1024 /* a longer name is cut */
};

struct perf_map_entry {
    struct span code;
    const char *name; /* in `line` */
    char line[PERF_MAP_LINE_MAX];
};

/*
 * NULL unless it is a regular file of the process's own user, since anybody can write in /tmp, and
 * was written to since the process started.
 */
FILE *perf_map_open(struct target *target);

/* False at the end. A line that is malformed or unfinished gives an entry with no code. */
bool perf_map_next(FILE *map, struct perf_map_entry *entry);
