/*
 * A log interleaves the output of many writers, and splits their long lines. This sorts its records
 * back into a stream for each, and searches those. A stream exists only while it is in the middle
 * of a line or of a JSON value.
 */
#pragma once

#include "backtracer/base/buffer.h"
#include "backtracer/input/report_finder.h"

enum {
    DOCKER_PIECE_SIZE = 16 * 1024,
    LOG_STREAMS_MAX = 256,
    LOG_SILENCE_MAX = 100000 /* lines of others, after which a writer is taken to be gone */
};

struct log_record {
    const char *writer;  /* any text that tells it from the others */
    const char *service; /* or NULL */
    const char *text;    /* what it wrote, less the last newline */
    size_t length;
    size_t line;
    bool is_partial; /* its line goes on in the writer's next record */
    const char *tag; /* or NULL */
};

struct log_stream;

/* Ready once `model` is ready, and the rest is zero. */
struct log_streams {
    struct report_finder model; /* for each stream's own. It counts the reports of all */
    struct log_stream *open[LOG_STREAMS_MAX];
    size_t count;
};

void log_streams_add(struct log_streams *streams, const struct log_record *record);

bool log_streams_has(const struct log_streams *streams, const char *writer);

/* Ends the streams that have had no record since before `line`. SIZE_MAX frees everything. */
void log_streams_end_before(struct log_streams *streams, size_t line);
