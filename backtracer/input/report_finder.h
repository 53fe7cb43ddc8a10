/*
 * Finds JSON reports among the lines of one stream: after any prefix, several to a line, or spread
 * over many lines by a pretty-printer. It keeps only the report that it is in the middle of.
 */
#pragma once

#include <stdbool.h>

#include "backtracer/input/listener.h"

enum {
    REPORT_TEXT_MAX = 512 << 20
};

/* Ready once `listener` and the origin's file are set, and the rest is zero. */
struct report_finder {
    const struct report_listener *listener;
    struct report_origin origin; /* of the report that it is in the middle of */
    size_t reports;
    struct json_parser *parser; /* NULL between reports */
    size_t length;              /* of the text that the parser has had */
    bool has_our_key;           /* in that text */
    bool is_in_string;          /* of another record. Strings in that are not searched in turn */
};

void report_finder_add_line(struct report_finder *finder, const char *line, size_t number);

/* Ends the stream, and frees what the finder holds. */
void report_finder_finish(struct report_finder *finder);
