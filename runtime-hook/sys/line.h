/* Text built in a fixed buffer, without stdio. What does not fit is dropped. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct line {
    char *bytes; /* NUL-terminated once anything has been formatted */
    uint16_t length;
    uint16_t capacity;
};

#define LINE_IN(array) ((struct line){array, 0, sizeof(array)})

/*
 * A small printf, which appends. Every number is an int64_t.
 *
 *   %s      our own text
 *   %q, %j  the program's text, escaped for a terminal or for a JSON string
 *   %d, %x  a number, which %2d pads with zeros
 *   %t, %f  nanoseconds since 1970: 2026-01-31T23:59:59.123Z, or for a file 20260131T235959.123Z
 *   <...>   left out if its first value is 0 or empty
 */
void line_format(struct line *line, const char *format, ...);

/* The same, for a text that is made in one go. Returns its length. */
size_t line_print(char *text, size_t capacity, const char *format, ...);

#define LINE_PRINT(array, ...) line_print(array, sizeof(array), __VA_ARGS__)
