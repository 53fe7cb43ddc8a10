#include "backtracer/input/log_streams.h"

#include <string.h>

#include "backtracer/base/alloc.h"

struct log_stream {
    char *writer, *service, *tag;
    struct report_finder finder;
    struct buffer line; /* its pieces so far */
    size_t line_number, latest_line;
    bool is_searching; /* its finder may meet a record, and so add to another stream */
};

static struct log_stream *find(const struct log_streams *streams, const char *writer)
{
    for (size_t i = 0; i < streams->count; i++) {
        if (strcmp(streams->open[i]->writer, writer) == 0)
            return streams->open[i];
    }
    return NULL;
}

bool log_streams_has(const struct log_streams *streams, const char *writer)
{
    return find(streams, writer);
}

static void end_line(struct log_stream *stream)
{
    stream->is_searching = true;
    report_finder_add_text(&stream->finder, buffer_text(&stream->line), stream->line_number);
    stream->is_searching = false;
    buffer_truncate(&stream->line, 0);
}

static void end_stream(struct log_streams *streams, struct log_stream *stream)
{
    if (stream->line.length)
        end_line(stream);
    report_finder_finish(&stream->finder);
    streams->model.reports += stream->finder.reports;
    size_t kept = 0;
    for (size_t i = 0; i < streams->count; i++) {
        if (streams->open[i] != stream)
            streams->open[kept++] = streams->open[i];
    }
    streams->count = kept;
    buffer_deinit(&stream->line);
    free(stream->writer);
    free(stream->service);
    free(stream->tag);
    free(stream);
}

static struct log_stream *begin_stream(struct log_streams *streams, const struct log_record *record)
{
    while (streams->count == LOG_STREAMS_MAX) {
        size_t oldest = 0;
        while (streams->open[oldest]->is_searching)
            oldest++;
        end_stream(streams, streams->open[oldest]);
    }
    struct log_stream *stream = alloc_zeroed(1, sizeof *stream);
    stream->writer = alloc_string(record->writer);
    stream->finder = streams->model;
    stream->finder.reports = 0;
    if (record->service)
        stream->finder.origin.service = stream->service = alloc_string(record->service);
    if (record->tag)
        stream->finder.origin.tag = stream->tag = alloc_string(record->tag);
    streams->open[streams->count++] = stream;
    return stream;
}

void log_streams_add(struct log_streams *streams, const struct log_record *record)
{
    struct log_stream *stream = find(streams, record->writer);
    if (!stream)
        stream = begin_stream(streams, record);
    if (stream->is_searching)
        return; /* the writer's line was a record in its own name, and is still being read */
    if (!stream->line.length)
        stream->line_number = record->line;
    stream->latest_line = record->line;
    buffer_append(&stream->line, record->text, record->length);
    if (!record->is_partial || stream->line.length > REPORT_TEXT_MAX)
        end_line(stream);
    if (!stream->line.length && !stream->finder.parser)
        end_stream(streams, stream);
}

void log_streams_end_before(struct log_streams *streams, size_t line)
{
    for (size_t i = 0; i < streams->count;) {
        if (streams->open[i]->latest_line < line) {
            end_stream(streams, streams->open[i]);
            i = 0;
        } else {
            i++;
        }
    }
}
