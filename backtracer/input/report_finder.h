/*
 * Finds JSON reports among the lines of one stream: after any prefix, several to a line, or spread
 * over many lines by a pretty-printer; and so in quoted strings and CSV fields. It keeps only the
 * report that it is in the middle of.
 */
#pragma once

#include <stdbool.h>

#include "backtracer/base/buffer.h"
#include "backtracer/input/listener.h"

enum {
    REPORT_TEXT_MAX = 512 << 20
};

/* Ready once `listener` and the origin's file are set, and the rest is zero. */
struct report_finder {
    const struct report_listener *listener;
    struct report_origin origin; /* of the report that it is in the middle of */
    /* If set, it is offered each object that is no report, and returns whether it took it. */
    bool (*take_record)(void *argument, struct json *object, size_t line);
    void *argument;
    size_t reports;
    struct json_parser *parser; /* NULL between reports */
    size_t length;              /* of the text that the parser has had */
    bool has_our_key;           /* in that text */
    char *margin;    /* what stood before the opening brace, if later lines may repeat it */
    bool has_margin; /* a later line did */
    bool is_in_csv;  /* so that its quotes are doubled */
    bool has_member; /* it has had a line after the brace's */
    bool lists_objects;
    struct buffer list_lines; /* of an object that may be an export */
    unsigned nesting;         /* how many strings of other records it is in */
};

/* `text` is a line, or several that one line of the log holds. */
void report_finder_add_text(struct report_finder *finder, const char *text, size_t number);

/* Ends the stream, and frees what the finder holds. */
void report_finder_finish(struct report_finder *finder);
