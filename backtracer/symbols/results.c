#include "backtracer/symbols/results.h"

#include <errno.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>

#include "backtracer/symbols/bytes/reader.h"

enum {
    RECORD_SIZE_MAX = 16 << 20,
    FLUSH_SIZE = 32 << 10
};

enum record_type {
    RECORD_CALLS, /* of an address; for each call: line, column, language, guess, function, file */
    RECORD_NOTE,  /* of an enum note_code; its text */
    RECORD_PROGRESS /* of an enum results_progress; empty */
};

struct record_header {
    uint32_t type;
    uint32_t subject;
    uint32_t size; /* of what follows */
};

/* A worker has no use once its parent has stopped listening. */
static void send_all(int fd, const char *bytes, size_t size)
{
    for (size_t sent = 0; sent < size;) {
        ssize_t written = TEMP_FAILURE_RETRY(write(fd, bytes + sent, size - sent));
        if (written < 0)
            _exit(1);
        sent += (size_t)written;
    }
}

void results_flush(struct results *results)
{
    if (results->fd < 0)
        return;
    send_all(results->fd, results->bytes.bytes, results->bytes.length);
    buffer_truncate(&results->bytes, 0);
}

/* Joined first, so that a failed allocation never leaves half a record. */
static void add_record(struct results *results, struct record_header header, const char *payload)
{
    AUTO_BUFFER struct buffer record = {0};
    buffer_append(&record, &header, sizeof header);
    buffer_append(&record, payload, header.size);
    buffer_append(&results->bytes, record.bytes, record.length);
    if (results->bytes.length >= FLUSH_SIZE)
        results_flush(results);
}

static void add_string(struct buffer *payload, const char *text)
{
    buffer_add(payload, text ? text : "");
    buffer_append(payload, "", 1);
}

void results_add_calls(struct results *results, size_t address_index,
                       const struct source_call *calls, size_t count)
{
    AUTO_BUFFER struct buffer payload = {0};
    for (size_t i = 0; i < count; i++) {
        buffer_append(&payload, &calls[i].line, sizeof calls[i].line);
        buffer_append(&payload, &calls[i].column, sizeof calls[i].column);
        buffer_append(&payload, (char[]){(char)calls[i].language, calls[i].is_name_guessed}, 2);
        add_string(&payload, calls[i].function);
        add_string(&payload, calls[i].file);
    }
    add_record(results, (struct record_header){RECORD_CALLS, address_index, payload.length},
               buffer_text(&payload));
}

void results_note(struct results *results, enum note_code note, const char *format, ...)
{
    char text[2 * PATH_MAX];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    add_record(results, (struct record_header){RECORD_NOTE, note, strlen(text) + 1}, text);
}

void results_progress(struct results *results, enum results_progress progress)
{
    struct record_header header = {RECORD_PROGRESS, progress};
    results_flush(results);
    if (results->fd < 0)
        buffer_append(&results->bytes, &header, sizeof header);
    else
        send_all(results->fd, (const char *)&header, sizeof header);
}

static struct source_call read_call(struct reader *payload)
{
    struct source_call call;
    call.line = reader_number(payload, sizeof call.line);
    call.column = reader_number(payload, sizeof call.column);
    uint64_t language = reader_number(payload, 1);
    call.language = language <= LANGUAGE_GO ? language : LANGUAGE_OTHER;
    call.is_name_guessed = reader_number(payload, 1);
    call.function = reader_string(payload);
    call.file = reader_string(payload);
    return call;
}

static bool apply_calls(struct arena *arena, struct site *site, struct reader payload)
{
    size_t count = 0;
    struct reader counting = payload;
    for (; counting.left; count++)
        read_call(&counting);
    if (counting.failed)
        return false;

    struct source_call *calls = arena_alloc(arena, count * sizeof *calls);
    for (size_t i = 0; i < count; i++) {
        calls[i] = read_call(&payload);
        calls[i].function = *calls[i].function ? arena_string(arena, calls[i].function) : NULL;
        calls[i].file = *calls[i].file ? arena_string(arena, calls[i].file) : NULL;
    }
    site->calls = calls;
    site->call_count = count;
    return true;
}

static bool apply_record(struct results_recipient *recipient, const struct record_header *header,
                         struct reader payload)
{
    uint32_t subject = header->subject;
    if (header->type == RECORD_CALLS && subject < recipient->site_count)
        return apply_calls(&recipient->report->arena, recipient->sites[subject], payload);
    if (header->type == RECORD_NOTE && subject < NOTE_UNKNOWN) {
        notes_add_about(&recipient->report->notes, subject, recipient->image_path, "%s",
                        reader_string(&payload));
        return true;
    }
    if (header->type == RECORD_PROGRESS && subject <= PROGRESS_FINISHED) {
        recipient->progress = subject;
        recipient->has_names |= subject == PROGRESS_NAMED;
        return true;
    }
    return false;
}

void results_apply(struct results *results, struct results_recipient *recipient)
{
    struct record_header header;
    struct reader rest = reader_over(results->bytes.bytes, results->bytes.length);
    while (rest.left >= sizeof header) {
        memcpy(&header, rest.at, sizeof header);
        if (header.size <= RECORD_SIZE_MAX && header.size > rest.left - sizeof header)
            break;
        reader_take(&rest, sizeof header);
        struct reader payload = reader_take(&rest, header.size);
        if (payload.failed || !apply_record(recipient, &header, payload)) {
            recipient->progress = PROGRESS_CRASHED;
            reader_fail(&rest);
        }
    }
    if (rest.left)
        memmove(results->bytes.bytes, rest.at, rest.left);
    buffer_truncate(&results->bytes, rest.left);
}
