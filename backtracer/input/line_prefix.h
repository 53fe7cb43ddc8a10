/* What a tool that merges logs puts before each line, to say whose it is. */
#pragma once

#include <stddef.h>

enum {
    LINE_PREFIX_MAX = 384
};

struct line_prefix {
    size_t length;                 /* 0 if the line has none that we know */
    char writer[LINE_PREFIX_MAX];  /* the same on each of that writer's lines */
    char service[LINE_PREFIX_MAX]; /* empty unless it names a unit or a container */
    char tag[LINE_PREFIX_MAX];     /* syslog's identifier, or empty */
};

void line_prefix_read(struct line_prefix *prefix, const char *line);

/* The length of an RFC 3339 time and the space after it, or 0. */
size_t line_prefix_time_length(const char *text);

/* What follows the margin in the line, or NULL. Its numbers, such as a time, may differ. */
const char *line_prefix_skip(const char *margin, const char *line);
