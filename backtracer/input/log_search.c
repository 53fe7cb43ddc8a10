#include "backtracer/input/log_search.h"

#include <string.h>

#include "backtracer/base/alloc.h"
#include "backtracer/input/csv_service.h"
#include "backtracer/input/decompressor.h"
#include "backtracer/input/exported_pieces.h"
#include "backtracer/input/journal_entry.h"
#include "backtracer/input/journal_pieces.h"
#include "backtracer/input/line_prefix.h"
#include "backtracer/input/line_reader.h"
#include "backtracer/input/record_service.h"

enum {
    SHORT_LINE_MAX = 4000 /* under the size at which any runtime splits lines */
};

static const char byte_order_mark[] = "\xef\xbb\xbf";

struct log {
    struct line_reader reader;
    char *service; /* that the file's path names, or NULL */
    struct log_streams streams;
    struct journal_entry entry;
    struct journal_pieces pieces;
    size_t line_number;
    struct line_prefix previous; /* of the latest line that had one */
    bool is_in_record;           /* what a program wrote is not taken for the log's own records */
    struct csv_service csv;
    const char *hint;
};

static bool starts_with(const char *text, const char *start)
{
    return strncmp(text, start, strlen(start)) == 0;
}

static const char *hint_from(const char *line, size_t number)
{
    if (number == 1 && starts_with(line, "LPKSHHRH"))
        return "it is a journal's own file; pipe in 'journalctl --all -o json --file=FILE'";
    if (number == 1 && starts_with(line, "PK\3\4"))
        return "it is a zip archive; unpack it, or pipe in 'unzip -p FILE'";
    if (strstr(line, "*** inquest: "))
        return "it holds a text report, and only JSON can be read back; use format=json, or add "
               "json-to=DIR to get JSON as well as the text";
    return NULL;
}

/* containerd and CRI-O: "TIME stderr P text", where F in place of P ends the line. */
static bool read_cri(struct log *log, const char *line)
{
    const char *stream = line + line_prefix_time_length(line);
    if (stream == line || !(starts_with(stream, "stdout ") || starts_with(stream, "stderr ")))
        return false;
    const char *tag = stream + strlen("stdout ");
    if ((*tag != 'P' && *tag != 'F') || (tag[1] && tag[1] != ' ' && tag[1] != ':'))
        return false;
    const char *text = strchrnul(tag, ' ');
    text += *text == ' ';
    const char *writer = starts_with(stream, "stdout") ? "CRI stdout" : "CRI stderr";
    log_streams_add(&log->streams, &(struct log_record){writer, NULL, text, strlen(text),
                                                        log->line_number, *tag == 'P'});
    return true;
}

/* Docker's json-file: {"log":"text\n","stream":"stderr"}, where a piece lacks the newline. */
static bool take_docker(struct log *log, struct json *object, size_t line)
{
    const char *text = json_string_of(object, "log");
    const char *stream = json_string_of(object, "stream");
    const char *is_last = json_string_of(object, "partial_last"); /* Docker's driver for Fluentd */
    stream = is_last ? json_string_of(object, "source") : stream;
    if (!text || !stream)
        return false;
    size_t length = strlen(text);
    /* Shippers that keep these two fields drop the newline, but join the pieces or mark them. */
    bool ends_line = length && text[length - 1] == '\n';
    const char *tag = json_string_of(object, "logtag");
    bool is_partial = is_last ? strcmp(is_last, "false") == 0
                      : tag   ? *tag == 'P'
                              : !ends_line && length >= DOCKER_PIECE_SIZE;
    const char *service = record_service_in(object);
    const char *pod = json_string_of(json_member(object, "kubernetes", JSON_IS_OBJECT), "pod_name");
    AUTO_FREE char *writer =
        alloc_format("Docker %s %s %s", stream, service ? service : "", pod ? pod : "");
    log_streams_add(&log->streams, &(struct log_record){writer, service, text, length - ends_line,
                                                        line, is_partial});
    return true;
}

static bool take_record(void *argument, struct json *object, size_t line)
{
    struct log *log = argument;
    if (log->is_in_record || json_member(object, "inquest", JSON_IS_ANY))
        return false;
    log->is_in_record = true;
    bool is_taken = take_docker(log, object, line) ||
                    journal_entry_add_json(&log->entry, object, line) ||
                    exported_pieces_in_json(&log->pieces, object, line);
    log->is_in_record = false;
    return is_taken;
}

/* A later piece of a report does not have our name, so no finder would parse its record. */
static bool read_record(struct log *log, const char *line)
{
    const char *start = strchr(line, '{');
    if (!start || starts_with(start, "{\"inquest\":") ||
        (!strstr(start, "\"log\"") && !strstr(start, "\"MESSAGE\"") &&
         !exported_pieces_may_be_in(&log->pieces, start)))
        return false;
    AUTO_JSON struct json *object = json_tree_parse(start);
    return object && take_record(log, object, log->line_number);
}

/* `docker logs --timestamps` joins the pieces of a line, and leaves a time before each. */
static void add_without_times(struct log *log, struct log_record record)
{
    for (size_t skipped; (skipped = line_prefix_time_length(record.text));) {
        struct log_record piece = record;
        piece.text += skipped;
        piece.length = MIN(record.length - skipped, DOCKER_PIECE_SIZE);
        piece.is_partial = true;
        log_streams_add(&log->streams, &piece);
        record.text += skipped + piece.length;
        record.length -= skipped + piece.length;
    }
    log_streams_add(&log->streams, &record);
}

static void read_plain(struct log *log, const char *line, size_t length)
{
    if (log->line_number == 1)
        log->csv = csv_service_find(line);
    AUTO_FREE char *service = csv_service_in(log->csv, line);
    AUTO_FREE char *tag = strstr(line, "inquest") ? record_service_in_logfmt(line) : NULL;
    struct log_record record = {"", service, line, length, log->line_number, .tag = tag};
    if (journal_pieces_continue(&log->pieces, &record) ||
        exported_pieces_in_csv(&log->pieces, &record))
        return;
    struct line_prefix prefix;
    line_prefix_read(&prefix, line);
    if (prefix.length) {
        log->previous = prefix;
        record = (struct log_record){prefix.writer,        *prefix.service ? prefix.service : NULL,
                                     line + prefix.length, length - prefix.length,
                                     log->line_number,     .tag = tag ? tag : prefix.tag};
        log->entry.omitted += journal_is_omitted_piece(record.text);
        if (journal_pieces_continue(&log->pieces, &record))
            return;
    } else if (!log_streams_has(&log->streams, "") &&
               log_streams_has(&log->streams, log->previous.writer)) {
        record.writer = log->previous.writer; /* a message of many lines has its prefix once */
    }
    if (!journal_pieces_begin(&log->pieces, &record))
        add_without_times(log, record);
}

static bool has_our_name(const char *line, size_t length)
{
    const char *end = line + length;
    for (const char *q = line; (q = memchr(q, 'q', (size_t)(end - q))); q++) {
        if (q - line >= 2 && q[-1] == 'n' && starts_with(q - 2, "inquest"))
            return true;
    }
    return false;
}

/* Whether the line, or the string that holds the brace, ends before the object's first key. */
static bool is_left_open(const char *brace)
{
    const char *next = brace + 1;
    while (*next == ' ' || *next == '\t' || *next == '\r')
        next++;
    return !*next || (next[0] == '\\' && next[1] != '"') ||
           (next[0] == '"' && (!next[1] || next[1] == ',' || next[1] == '}'));
}

/*
 * Nearly all of a log's lines stop here. A report starts with our name, which escapes or the
 * journal's bytes could spell too, or with a brace that no key follows on its line.
 */
static bool may_start_report(const char *line, size_t length)
{
    const char *end = line + length;
    if (length > SHORT_LINE_MAX || has_our_name(line, length))
        return true;
    const char *first = memchr(line, '{', length), *last = first;
    if (!first)
        return length && end[-1] == ']' && strstr(line, "K blob data]");
    for (const char *brace = first; brace;
         brace = memchr(brace + 1, '{', (size_t)(end - brace - 1))) {
        if (is_left_open(brace))
            return true;
        last = brace;
    }
    if (!strchr(last, '}'))
        return true;
    const char *message = strchr(first, 'M') ? strstr(first, "MESSAGE\":") : NULL;
    if (message && message[strlen("MESSAGE\":")] != '"')
        return true;
    const char *escape = strchr(first, '\\') ? strstr(first, "\\u00") : NULL;
    return escape && (strstr(escape, "\\u006") || strstr(escape, "\\u007"));
}

/* A log that was rotated under its writer starts with NULs. They must not hide what follows. */
static size_t clean_line(char *line, size_t length)
{
    while (length && line[length - 1] == '\r')
        length--;
    line[length] = '\0';
    for (size_t at = strlen(line); at < length; at++) {
        if (!line[at])
            line[at] = ' ';
    }
    return length;
}

static void end_before(struct log *log, size_t line)
{
    journal_pieces_end_before(&log->pieces, line);
    log_streams_end_before(&log->streams, line);
}

static void read_line(void *argument, char *line, size_t length)
{
    struct log *log = argument;
    size_t number = ++log->line_number;
    if (*line == *byte_order_mark && starts_with(line, byte_order_mark)) {
        line += strlen(byte_order_mark);
        length -= strlen(byte_order_mark);
    }
    bool is_in_entry = journal_entry_add_line(&log->entry, line, length, number);
    bool is_idle = !log->streams.count && !log->pieces.count;
    if ((is_idle || is_in_entry) && number > 1 && !may_start_report(line, length))
        return;
    if (!log->hint)
        log->hint = hint_from(line, number);
    if (is_in_entry)
        return;
    length = clean_line(line, length);
    if (!read_cri(log, line) && !read_record(log, line))
        read_plain(log, line, length);
    if (number > LOG_SILENCE_MAX)
        end_before(log, number - LOG_SILENCE_MAX);
}

static char *problem_of(const struct log *log, const char *name, const char *error)
{
    size_t omitted = log->entry.omitted;
    if (error)
        return alloc_format("cannot read %s: %s", name, error);
    if (omitted)
        return alloc_format("%s: journalctl left out %zu long message%s, where reports may be; "
                            "add --all to journalctl",
                            name, omitted, omitted == 1 ? "" : "s");
    if (log->pieces.was_ambiguous)
        return alloc_format("%s: the pieces of several reports are mixed, and nothing says whose "
                            "each is; use 'journalctl --all -o json'",
                            name);
    return NULL;
}

/* Not the NULs of a truncated file, say, nor a progress bar. A whole export may be one line. */
static bool needs_line(void *argument, const char *text, size_t length)
{
    const struct log *log = argument;
    return ((log->streams.count || log->pieces.count) && *text) || log->entry.form ||
           strncmp(text + (*text == '['), "{\"", strlen("{\"")) == 0 || has_our_name(text, length);
}

static struct log *log_create(const char *name, const struct report_listener *listener)
{
    struct log *log = alloc_zeroed(1, sizeof *log);
    log->entry.streams = log->pieces.streams = &log->streams;
    log->reader = (struct line_reader){read_line, needs_line, log};
    log->service = record_service_of_file(name);
    log->streams.model =
        (struct report_finder){listener, {.service = log->service}, take_record, log};
    return log;
}

static void finish(struct log *log)
{
    line_reader_finish(&log->reader);
    journal_entry_finish(&log->entry);
    end_before(log, SIZE_MAX);
}

void log_search_abandon(struct log **log)
{
    if (!*log)
        return;
    finish(*log);
    free((*log)->service);
    free(*log);
    *log = NULL;
}

struct log_search log_search(struct log **open, struct log_file file,
                             const struct report_listener *listener)
{
    struct log *log = *open = *open ? *open : log_create(file.name, listener);
    log->streams.model.origin.file = file.name;
    struct decompressor *input = decompressor_create(file.fd);
    const void *block;
    for (size_t size; (size = decompressor_read(input, &block));) {
        uint64_t done = file.before.done + decompressor_position(input);
        if (listener->progressed)
            listener->progressed(listener->argument, done,
                                 file.before.total ? MAX(file.before.total, done) : 0);
        line_reader_add(&log->reader, block, size);
    }
    /* After a gap, pieces of two reports could be joined into one. */
    const char *error = decompressor_error(input);
    bool goes_on = file.goes_on && !error;
    if (!goes_on)
        finish(log);
    bool is_in_report = log->streams.count || log->pieces.count || log->reader.text.length;
    struct log_search result = {log->streams.model.reports + is_in_report,
                                decompressor_position(input), problem_of(log, file.name, error),
                                log->hint};
    decompressor_destroy(input);

    line_reader_next_file(&log->reader);
    log->streams.model.reports = log->entry.omitted = log->line_number = 0;
    log->pieces.was_ambiguous = false;
    if (!goes_on)
        log_search_abandon(open);
    return result;
}
