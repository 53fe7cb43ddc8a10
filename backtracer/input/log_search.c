#include "backtracer/input/log_search.h"

#include <errno.h>
#include <string.h>

#include "backtracer/input/log_record.h"

static const char byte_order_mark[] = "\xef\xbb\xbf";

struct stream {
    struct report_finder finder;
    struct buffer line; /* its pieces so far */
    size_t line_number;
};

static bool starts_with(const char *text, const char *start)
{
    return strncmp(text, start, strlen(start)) == 0;
}

static const char *hint_from(const char *line, size_t number)
{
    if (number == 1 && (starts_with(line, "\xff\xfe") || starts_with(line, "\xfe\xff")))
        return "it is UTF-16; pipe it through 'iconv -f UTF-16 -t UTF-8'";
    if (number == 1 && starts_with(line, "\x1f\x8b"))
        return "it is compressed; pipe it through zcat";
    if (strstr(line, "*** inquest: "))
        return "it holds a text report, and only JSON can be read back; use format=json";
    return NULL;
}

static void end_line(struct stream *stream)
{
    report_finder_add_line(&stream->finder, buffer_text(&stream->line), stream->line_number);
    buffer_truncate(&stream->line, 0);
}

static void add_record(struct stream *stream, const struct log_record *record, size_t number)
{
    if (!stream->line.length)
        stream->line_number = number;
    buffer_append(&stream->line, buffer_text(&record->text), record->text.length);
    if (!record->is_partial || stream->line.length > REPORT_TEXT_MAX)
        end_line(stream);
}

/* A log that was rotated under its writer starts with NULs. They must not hide what follows. */
static void clean_line(char *line, size_t length)
{
    while (length && (line[length - 1] == '\n' || line[length - 1] == '\r'))
        length--;
    line[length] = '\0';
    for (char *nul = line; (nul = memchr(nul, '\0', length - (size_t)(nul - line)));)
        *nul = ' ';
}

struct log_search log_search(FILE *input, const struct report_listener *listener)
{
    struct log_search result = {0};
    struct stream streams[LOG_STREAM_COUNT] = {{.finder = {listener}}, {.finder = {listener}}};
    struct log_record record = {0};
    AUTO_FREE char *line = NULL;
    size_t capacity = 0;
    ssize_t length;
    for (size_t number = 1; (length = getline(&line, &capacity, input)) >= 0; number++) {
        clean_line(line, (size_t)length);
        if (!result.hint)
            result.hint = hint_from(line, number);
        size_t skipped = starts_with(line, byte_order_mark) ? strlen(byte_order_mark) : 0;
        log_record_unwrap(&record, line + skipped);
        add_record(&streams[record.stream], &record, number);
    }
    result.error = feof(input) ? 0 : errno;

    for (struct stream *stream = streams; stream < streams + LOG_STREAM_COUNT; stream++) {
        if (stream->line.length)
            end_line(stream);
        report_finder_finish(&stream->finder);
        buffer_deinit(&stream->line);
    }
    buffer_deinit(&record.text);
    return result;
}
