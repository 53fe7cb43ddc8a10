#include "backtracer/input/journal_entry.h"

#include <endian.h>
#include <string.h>

#include "backtracer/base/alloc.h"

enum {
    DEFAULT_LINE_MAX = 48 << 10,
    PIECE_UNIT = 4 << 10, /* of the likely values of LineMax=, and of Docker's pieces */
    TRIMMED_MAX = 64      /* spaces that we expect journald to have cut from a piece's end */
};

static const char *const field_names[JOURNAL_FIELD_COUNT] = {
    [JOURNAL_MESSAGE] = "MESSAGE",
    [JOURNAL_LINE_BREAK] = "_LINE_BREAK",
    [JOURNAL_IS_PARTIAL] = "CONTAINER_PARTIAL_MESSAGE",
    [JOURNAL_STREAM] = "_STREAM_ID",
    [JOURNAL_PID] = "_PID",
    [JOURNAL_PRIORITY] = "PRIORITY",
    [JOURNAL_CONTAINER] = "CONTAINER_NAME",
    [JOURNAL_USER_UNIT] = "_SYSTEMD_USER_UNIT",
    [JOURNAL_UNIT] = "_SYSTEMD_UNIT",
    [JOURNAL_TAG] = "SYSLOG_IDENTIFIER",
};
static const char verbose_indent[] = "    ";
static const char export_start[] = "__CURSOR=";

size_t journal_piece_size(size_t length)
{
    size_t missing = -length % PIECE_UNIT;
    return missing <= TRIMMED_MAX ? length + missing : 0;
}

/* Debian 13's journalctl writes a whole number without its fraction. */
bool journal_is_omitted_piece(const char *message)
{
    return strcmp(message, "[48K blob data]") == 0 || strcmp(message, "[48.0K blob data]") == 0 ||
           strcmp(message, "[47.9K blob data]") == 0;
}

static const char *text_of(const struct journal_entry *entry, enum journal_field field)
{
    return buffer_text(&entry->fields[field]);
}

/* journald trims the end of each piece. LineMax= is taken to be in whole KiB. */
static void restore_spaces(struct buffer *piece)
{
    size_t missing = -piece->length % 1024;
    if (missing <= TRIMMED_MAX)
        buffer_pad(piece, missing);
}

static void pass_on(struct journal_entry *entry)
{
    struct buffer *message = &entry->fields[JOURNAL_MESSAGE];
    bool has_stream = entry->fields[JOURNAL_STREAM].length;
    /* --output-fields may have left the mark out. */
    bool is_split = strcmp(text_of(entry, JOURNAL_LINE_BREAK), "line-max") == 0 ||
                    (!has_stream && journal_piece_size(message->length) == DEFAULT_LINE_MAX);
    if (journal_is_omitted_piece(buffer_text(message))) {
        entry->omitted++;
        buffer_truncate(message, 0);
    }
    if (is_split)
        restore_spaces(message);

    /* Docker's driver has no streams, and gives stdout and stderr a priority each. */
    AUTO_BUFFER struct buffer writer = {0};
    buffer_add(&writer, "journal ");
    buffer_add(&writer, text_of(entry, JOURNAL_STREAM));
    for (int field = JOURNAL_PID; !has_stream && field <= JOURNAL_CONTAINER; field++)
        buffer_format(&writer, " %s", text_of(entry, field));
    struct log_record record = {writer.bytes,    NULL,        buffer_text(message),
                                message->length, entry->line, .tag = text_of(entry, JOURNAL_TAG)};
    for (int field = JOURNAL_CONTAINER; !record.service && field <= JOURNAL_UNIT; field++)
        record.service = entry->fields[field].length ? text_of(entry, field) : NULL;
    record.is_partial =
        message->length && (is_split || strcmp(text_of(entry, JOURNAL_IS_PARTIAL), "true") == 0);
    log_streams_add(entry->streams, &record);
}

static void end_entry(struct journal_entry *entry)
{
    const char *message = text_of(entry, JOURNAL_MESSAGE);
    if (entry->streams->count || strpbrk(message, "{[") || entry->fields[JOURNAL_LINE_BREAK].length)
        pass_on(entry);
    for (size_t i = 0; i < JOURNAL_FIELD_COUNT; i++)
        buffer_truncate(&entry->fields[i], 0);
    entry->form = JOURNAL_NO_ENTRY;
    entry->latest = NULL;
}

bool journal_entry_add_json(struct journal_entry *entry, struct json *object, size_t line)
{
    struct json *message = json_member(object, "MESSAGE", JSON_IS_ANY);
    bool is_null = !message || json_kind_of(message) == JSON_IS_NULL;
    if (!json_string_of(object, "__CURSOR") && !json_string_of(object, "_PID") &&
        !json_string_of(object, "_STREAM_ID"))
        return false;
    struct journal_entry whole = {entry->streams, .line = line};
    for (size_t i = 0; i < JOURNAL_FIELD_COUNT; i++) {
        if (json_string_of(object, field_names[i]))
            buffer_add(&whole.fields[i], json_string_of(object, field_names[i]));
    }
    /* What is not printable UTF-8 comes as a list of bytes. */
    for (size_t i = 0; i < json_length(message); i++) {
        struct json *element = json_element(message, i);
        const char *number =
            json_kind_of(element) == JSON_IS_NUMBER ? json_number_text(element) : NULL;
        unsigned char byte = number ? (unsigned char)strtoul(number, NULL, 10) : 0;
        buffer_append(&whole.fields[JOURNAL_MESSAGE], byte ? &byte : (const void *)" ", 1);
    }
    end_entry(&whole);
    journal_entry_finish(&whole);
    bool has_message = !is_null;
    for (size_t i = 0; !has_message && i < json_length(object); i++)
        has_message = strcmp(json_key(object, i), "MESSAGE") == 0;
    entry->omitted += whole.omitted + (has_message && is_null);
    return has_message;
}

/* The size is in binary, so any of its bytes may have looked like a line's end. */
static void add_binary(struct journal_entry *entry, const char *line, size_t length)
{
    uint64_t size;
    buffer_append(&entry->binary, line, length);
    buffer_add(&entry->binary, "\n");
    if (entry->binary.length <= sizeof size)
        return;
    memcpy(&size, entry->binary.bytes, sizeof size);
    size = le64toh(size);
    if (size <= REPORT_TEXT_MAX && entry->binary.length <= sizeof size + size)
        return;
    if (size <= REPORT_TEXT_MAX && entry->latest)
        buffer_append(entry->latest, entry->binary.bytes + sizeof size, size);
    buffer_truncate(&entry->binary, 0);
    entry->is_in_binary = false;
}

static bool add_field(struct journal_entry *entry, const char *text, size_t length, size_t number)
{
    size_t name = 0;
    while (text[name] == '_' || (text[name] >= 'A' && text[name] <= 'Z') ||
           (text[name] >= '0' && text[name] <= '9'))
        name++;
    entry->is_in_binary = name && name == length && entry->form == JOURNAL_EXPORT;
    if (!name || (text[name] != '=' && !entry->is_in_binary))
        return false;
    entry->latest = NULL;
    for (size_t i = 0; i < JOURNAL_FIELD_COUNT; i++) {
        if (strncmp(field_names[i], text, name) == 0 && !field_names[i][name])
            entry->latest = &entry->fields[i];
    }
    if (entry->latest == &entry->fields[JOURNAL_MESSAGE])
        entry->line = number;
    if (entry->latest && !entry->is_in_binary) {
        buffer_truncate(entry->latest, 0);
        buffer_append(entry->latest, text + name + 1, length - name - 1);
    }
    return true;
}

/* A value's later lines are indented further. */
static bool add_verbose(struct journal_entry *entry, const char *line, size_t length, size_t number)
{
    size_t indent = strlen(verbose_indent);
    if (strncmp(line, verbose_indent, indent) != 0)
        return false;
    if (!add_field(entry, line + indent, length - indent, number) && entry->latest &&
        entry->latest->length < REPORT_TEXT_MAX)
        buffer_format(entry->latest, "\n%s", line);
    return true;
}

/* A verbose entry opens with its time and its cursor: "... UTC [s=...;x=...]". */
static enum journal_form form_opened_by(const char *line, size_t length)
{
    if (*line == '_' && strncmp(line, export_start, strlen(export_start)) == 0)
        return JOURNAL_EXPORT;
    if (!length || line[length - 1] != ']')
        return JOURNAL_NO_ENTRY;
    const char *cursor = strchr(line, '[');
    return cursor && strncmp(cursor, "[s=", strlen("[s=")) == 0 && !strchr(line, '{')
               ? JOURNAL_VERBOSE
               : JOURNAL_NO_ENTRY;
}

bool journal_entry_add_line(struct journal_entry *entry, const char *line, size_t length,
                            size_t number)
{
    if (entry->is_in_binary) {
        add_binary(entry, line, length);
        return true;
    }
    length -= length && line[length - 1] == '\r';
    enum journal_form opened = form_opened_by(line, length);
    if (entry->form && !opened &&
        (entry->form == JOURNAL_EXPORT ? add_field : add_verbose)(entry, line, length, number))
        return true;
    if (entry->form)
        end_entry(entry);
    entry->form = opened;
    entry->line = number;
    return opened;
}

void journal_entry_finish(struct journal_entry *entry)
{
    if (entry->form)
        end_entry(entry);
    for (size_t i = 0; i < JOURNAL_FIELD_COUNT; i++)
        buffer_deinit(&entry->fields[i]);
    buffer_deinit(&entry->binary);
}
