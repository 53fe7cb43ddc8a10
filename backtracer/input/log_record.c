#include "backtracer/input/log_record.h"

#include <ctype.h>
#include <string.h>

#include "backtracer/base/json/tree.h"

enum {
    DOCKER_PIECE_SIZE = 16 * 1024
};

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

static enum log_stream stream_named(const char *name)
{
    return name && strncmp(name, "stderr", strlen("stderr")) == 0 ? LOG_STDERR : LOG_STDOUT;
}

/* containerd and CRI-O: "TIME stderr P text", where F in place of P ends the line. */
static bool unwrap_cri(struct log_record *record, const char *line)
{
    const char *stream = line + timestamp_length(line);
    size_t stream_length = strlen("stdout ");
    if (stream == line || (strncmp(stream, "stdout ", stream_length) != 0 &&
                           strncmp(stream, "stderr ", stream_length) != 0))
        return false;
    const char *tag = stream + stream_length;
    if ((*tag != 'P' && *tag != 'F') || (tag[1] && tag[1] != ' ' && tag[1] != ':'))
        return false;
    const char *text = strchrnul(tag, ' ');
    buffer_add(&record->text, *text ? text + 1 : text);
    record->stream = stream_named(stream);
    record->is_partial = *tag == 'P';
    return true;
}

/* Docker's json-file: {"log":"text\n","stream":"stderr"}, where a piece lacks the newline. */
static bool unwrap_docker(struct log_record *record, const char *line)
{
    const char *start = strchr(line, '{');
    if (!start || !strstr(start, "\"log\""))
        return false;
    AUTO_JSON struct json *wrapper = json_tree_parse(start);
    const char *text = json_string_of(wrapper, "log");
    const char *stream = json_string_of(wrapper, "stream");
    if (!text || !stream || json_member(wrapper, "inquest", JSON_IS_ANY))
        return false;
    size_t length = strlen(text);
    /* Shippers that keep these two fields drop the newline, but join the pieces first. */
    bool ends_line = length && text[length - 1] == '\n';
    record->is_partial = !ends_line && length >= DOCKER_PIECE_SIZE;
    record->stream = stream_named(stream);
    buffer_append(&record->text, text, length - ends_line);
    return true;
}

/* `docker logs --timestamps` joins the pieces of a line, and leaves a time before each. */
static void drop_timestamps(struct log_record *record, const char *line)
{
    size_t left = strlen(line);
    for (size_t skipped; (skipped = timestamp_length(line));) {
        size_t piece = MIN(left - skipped, DOCKER_PIECE_SIZE);
        buffer_append(&record->text, line + skipped, piece);
        line += skipped + piece;
        left -= skipped + piece;
    }
    buffer_append(&record->text, line, left);
}

void log_record_unwrap(struct log_record *record, const char *line)
{
    buffer_truncate(&record->text, 0);
    record->stream = LOG_STDOUT;
    record->is_partial = false;
    if (!unwrap_cri(record, line) && !unwrap_docker(record, line))
        drop_timestamps(record, line);
}
