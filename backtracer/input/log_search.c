#include "backtracer/input/log_search.h"

#include <ctype.h>
#include <errno.h>
#include <string.h>

#include "backtracer/base/buffer.h"

enum {
    DOCKER_PIECE_SIZE = 16 * 1024
};

static const char byte_order_mark[] = "\xef\xbb\xbf";

/* Runtimes split long lines, and interleave the pieces of the program's two streams. */
struct stream {
    struct report_finder finder;
    struct buffer line; /* its pieces so far */
    size_t line_number;
};

struct log {
    struct stream out, err;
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

/* `text` is what the program wrote. If it `is_partial`, its line goes on in the next piece. */
static void add_piece(struct log *log, const char *stream_name, const char *text, size_t length,
                      bool is_partial)
{
    struct stream *stream = starts_with(stream_name, "stderr") ? &log->err : &log->out;
    if (!stream->line.length)
        stream->line_number = log->line_number;
    buffer_append(&stream->line, text, length);
    if (!is_partial || stream->line.length > REPORT_TEXT_MAX)
        end_line(stream);
}

/* The length of an RFC 3339 time and the space after it, or 0. */
static size_t timestamp_length(const char *text)
{
    static const char shape[] = "0000-00-00T00:00:00";
    for (size_t i = 0; shape[i]; i++) {
        if (shape[i] == '0' ? !isdigit((unsigned char)text[i]) : text[i] != shape[i])
            return 0;
    }
    size_t length = strspn(text, "0123456789-T:.Z+");
    return text[length] == ' ' ? length + 1 : 0;
}

/* containerd and CRI-O: "TIME stderr P text", where F in place of P ends the line. */
static bool read_cri(struct log *log, const char *line)
{
    const char *stream = line + timestamp_length(line);
    if (stream == line || !(starts_with(stream, "stdout ") || starts_with(stream, "stderr ")))
        return false;
    const char *tag = stream + strlen("stdout ");
    if ((*tag != 'P' && *tag != 'F') || (tag[1] && tag[1] != ' ' && tag[1] != ':'))
        return false;
    const char *text = strchrnul(tag, ' ');
    text += *text == ' ';
    add_piece(log, stream, text, strlen(text), *tag == 'P');
    return true;
}

static bool is_idle(const struct stream *stream)
{
    return !stream->line.length && !stream->finder.parser;
}

/*
 * Most of Docker's records are not worth a tree. A report starts with our name, which escapes could
 * spell too, or with a brace that no key follows on its line.
 */
static bool may_matter(const struct log *log, const char *record)
{
    if (!is_idle(&log->out) || !is_idle(&log->err) || strlen(record) >= DOCKER_PIECE_SIZE ||
        strstr(record, "inquest") || strstr(record, "\\u006") || strstr(record, "\\u007"))
        return true;
    for (const char *brace = record; (brace = strchr(brace, '{')); brace++) {
        const char *key = brace + 1 + (brace[1] == '\\');
        if (*key != '"' || !isalpha((unsigned char)key[1]))
            return true;
    }
    return false;
}

/* Docker's json-file: {"log":"text\n","stream":"stderr"}, where a piece lacks the newline. */
static bool read_docker(struct log *log, const char *line)
{
    const char *start = strchr(line, '{');
    if (!start || !strstr(start, "\"log\""))
        return false;
    if (!may_matter(log, line))
        return true;
    AUTO_JSON struct json *wrapper = json_tree_parse(start);
    const char *text = json_string_of(wrapper, "log");
    const char *stream = json_string_of(wrapper, "stream");
    if (!text || !stream || json_member(wrapper, "inquest", JSON_IS_ANY))
        return false;
    size_t length = strlen(text);
    /* Shippers that keep these two fields drop the newline, but join the pieces first. */
    bool ends_line = length && text[length - 1] == '\n';
    add_piece(log, stream, text, length - ends_line, !ends_line && length >= DOCKER_PIECE_SIZE);
    return true;
}

/* `docker logs --timestamps` joins the pieces of a line, and leaves a time before each. */
static void read_plain(struct log *log, const char *line)
{
    size_t left = strlen(line);
    for (size_t skipped; (skipped = timestamp_length(line));) {
        size_t piece = MIN(left - skipped, DOCKER_PIECE_SIZE);
        add_piece(log, "stdout", line + skipped, piece, true);
        line += skipped + piece;
        left -= skipped + piece;
    }
    add_piece(log, "stdout", line, left, false);
}

static void end_stream(struct stream *stream)
{
    if (stream->line.length)
        end_line(stream);
    report_finder_finish(&stream->finder);
    buffer_deinit(&stream->line);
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

struct log_search log_search(FILE *input, const char *name, const struct report_listener *listener)
{
    struct log_search result = {0};
    struct log log = {.out.finder = {listener, {name}}, .err.finder = {listener, {name}}};
    AUTO_FREE char *line = NULL;
    size_t capacity = 0;
    ssize_t length;
    while ((length = getline(&line, &capacity, input)) >= 0) {
        log.line_number++;
        clean_line(line, (size_t)length);
        if (!result.hint)
            result.hint = hint_from(line, log.line_number);
        const char *text =
            line + (starts_with(line, byte_order_mark) ? strlen(byte_order_mark) : 0);
        if (!read_cri(&log, text) && !read_docker(&log, text))
            read_plain(&log, text);
    }
    result.error = feof(input) ? 0 : errno;

    end_stream(&log.out);
    end_stream(&log.err);
    result.reports = log.out.finder.reports + log.err.finder.reports;
    return result;
}
