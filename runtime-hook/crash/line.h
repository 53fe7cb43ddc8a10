/* Text built in a fixed buffer, without stdio. What does not fit is dropped. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct line {
    char *bytes; /* always NUL-terminated */
    size_t length;
    size_t capacity;
    bool in_json; /* escape for a JSON string, not for a terminal */
};

#define LINE_IN(array) line_init(array, sizeof(array))

struct line line_init(char *storage, size_t capacity);

/*
 * A small printf. %s: our own text. %q: the program's text, escaped. %d and %x: an int64_t, which
 * %2d pads with zeros.
 */
void line_format(struct line *line, const char *format, ...);

/* UTC, as 2026-01-31T23:59:59.123Z, or for a file name as 20260131T235959.123Z. */
void line_add_time(struct line *line, int64_t realtime_ns, bool for_file_name);
