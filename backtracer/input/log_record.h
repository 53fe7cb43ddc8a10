/*
 * One line of a log file, less the wrapping that a container runtime or a log shipper gave it.
 * Runtimes split long lines, at 16 KiB as a rule, and interleave the pieces of the two streams.
 */
#pragma once

#include <stdbool.h>

#include "backtracer/base/buffer.h"

enum log_stream {
    LOG_STDOUT,
    LOG_STDERR,
    LOG_STREAM_COUNT
};

struct log_record {
    struct buffer text; /* what the program wrote, without the end of its line */
    enum log_stream stream;
    bool is_partial; /* its line goes on in the stream's next record */
};

/* `line` has no line ending. `record` is reused from line to line. */
void log_record_unwrap(struct log_record *record, const char *line);
