/*
 * What every part of a text report is written with: safe strings, colour, columns and the prefix.
 *
 * The target's strings go through text_add(), so the only escape sequences in a report are ours.
 */
#pragma once

#include "backtracer/base/buffer.h"
#include "backtracer/report/view.h"

enum text_style {
    STYLE_PLAIN,
    STYLE_STRONG,
    STYLE_FAINT,
    STYLE_ALARM,
    STYLE_DOUBT,
    STYLE_FUNCTION,
    STYLE_PATH,
};

/* Adds any bytes, sanitized if the view asks for it, and escaped. */
void text_add(struct buffer *into, const struct view *view, const char *bytes);
void text_add_styled(struct buffer *into, const struct view *view, enum text_style style,
                     const char *bytes);

/*
 * The same for formatted text. A line break at either end of `format` stays one, outside the style;
 * any other is escaped.
 */
PRINTF_LIKE(4)
void text_print(struct buffer *into, const struct view *view, enum text_style style,
                const char *format, ...);

/* A style lasts until the next one. Return to STYLE_PLAIN before the line ends. */
void text_set_style(struct buffer *into, const struct view *view, enum text_style style);

/* The columns that rendered text takes in a terminal. */
size_t text_width(const char *text);

/* The columns that a line has after the prefix: a terminal's, or a comfortable number. */
size_t text_room(const struct view *view);

/* Adds a space and rendered `words`, on a new and indented line if this one has no room. */
void text_add_wrapped(struct buffer *into, const struct view *view, const char *words);

/* The width of the line being written. */
size_t text_column(const struct buffer *into);

/* Adds spaces until the line being written is `width` columns wide. */
void text_pad_to(struct buffer *into, size_t width);

/* Puts the prefix before each line from `start` on. A part of a report ends by calling this. */
void text_prefix_lines(struct buffer *into, const struct view *view, size_t start);

/* A number from the target, or what its verdict puts in its place. */
void text_add_judged(struct buffer *into, const struct view *view, const struct verdict *verdict,
                     uint64_t number);
