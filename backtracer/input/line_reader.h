/* From blocks of bytes to lines of UTF-8. Bytes that open with UTF-16's mark are converted. */
#pragma once

#include <stdbool.h>

#include "backtracer/base/buffer.h"

enum text_encoding {
    ENCODING_UNKNOWN,
    ENCODING_UTF8,
    ENCODING_UTF16_LITTLE,
    ENCODING_UTF16_BIG
};

/* Ready once the functions and `argument` are set, and the rest is zero. */
struct line_reader {
    /* The line has a NUL in place of its newline, may hold others, and may be changed. */
    void (*take)(void *argument, char *line, size_t length);
    /* Is asked about a very long unfinished line. If it says no, only the line's end is kept. */
    bool (*needs)(void *argument, const char *text, size_t length);
    void *argument;
    enum text_encoding encoding;
    struct buffer undecoded;
    bool is_needed;
    struct buffer text; /* of the unfinished line */
};

void line_reader_add(struct line_reader *reader, const void *bytes, size_t size);

/* Passes on the unfinished line as if it ended here. */
void line_reader_flush(struct line_reader *reader);

/* The next bytes start another file, which goes on with the same line. */
void line_reader_next_file(struct line_reader *reader);

/* Passes on a last line that has no newline, and frees what the reader holds. */
void line_reader_finish(struct line_reader *reader);
