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

static void add_payload(struct results *results, enum record_type type, size_t subject,
                        const struct buffer *payload)
{
    add_record(results, (struct record_header){type, subject, payload->length},
               buffer_text(payload));
}

void results_add_calls(struct results *results, size_t address_index,
                       const struct source_call *calls, size_t count)
{
    AUTO_BUFFER struct buffer payload = {0};
    source_calls_write(&payload, calls, count);
    add_payload(results, RECORD_CALLS, address_index, &payload);
}

void results_add_facts(struct results *results, size_t address_index,
                       const struct site_facts *facts)
{
    AUTO_BUFFER struct buffer payload = {0};
    site_facts_write(&payload, facts);
    add_payload(results, RECORD_FACTS, address_index, &payload);
}

void results_add_node(struct results *results, const struct call_node *node)
{
    AUTO_BUFFER struct buffer payload = {0};
    call_node_write(&payload, node);
    add_payload(results, RECORD_NODE, 0, &payload);
}

void results_add_answer(struct results *results, const struct answer *answer)
{
    AUTO_BUFFER struct buffer payload = {0};
    const char *texts[] = {answer->expression, answer->subject, answer->callee, answer->twin};
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        buffer_add(&payload, texts[i] ? texts[i] : "");
        buffer_append(&payload, "", 1);
    }
    buffer_append(&payload, (bool[]){answer->is_null, answer->is_vtable, answer->is_callee_known},
                  3);
    buffer_append(&payload, &answer->offset, sizeof answer->offset);
    add_payload(results, RECORD_ANSWER, 0, &payload);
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

/* Until a caller tells which of them it is in, folded code goes by the first of its functions. */
static void name_sharers(struct arena *arena, struct site *site, const struct site_facts *facts)
{
    struct name_list sharers = {arena_alloc(arena, facts->twin_count * sizeof *sharers.names)};
    for (const struct call_twin *twin = facts->twins + 1; twin < facts->twins + facts->twin_count;
         twin++) {
        const char *function = twin->site.calls[twin->site.call_count - 1].function;
        sharers.names[sharers.count++] = function ? function : twin->symbol;
    }
    site->calls = facts->twins->site.calls;
    site->call_count = facts->twins->site.call_count;
    site->sharers = sharers;
}

static bool apply_facts(struct arena *arena, struct site *site, struct reader payload)
{
    struct site_facts *facts = arena_alloc(arena, sizeof *facts);
    *facts = site_facts_read(&payload, arena);
    if (payload.failed)
        return false;
    if (facts->twin_count)
        name_sharers(arena, site, facts);
    site->facts = facts;
    return true;
}

/* Frames may point into a node that has been answered, so it stays as it is. */
static bool apply_node(struct results_recipient *recipient, struct reader payload)
{
    struct arena *arena = &recipient->report->arena;
    struct call_node read = call_node_read(&payload, arena);
    if (payload.failed)
        return false;
    struct call_node *node = call_node_obtain(&recipient->nodes, &read.target, arena);
    read.next = node->next;
    if (node->is_wanted)
        *node = read;
    return true;
}

static bool apply_answer(struct results_recipient *recipient, struct reader payload)
{
    struct question *question = recipient->question;
    struct answer answer = {0};
    const char **texts[] = {&answer.expression, &answer.subject, &answer.callee, &answer.twin};
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        const char *text = reader_string(&payload);
        *texts[i] = *text ? arena_string(&recipient->report->arena, text) : NULL;
    }
    answer.is_null = reader_number(&payload, 1);
    answer.is_vtable = reader_number(&payload, 1);
    answer.is_callee_known = reader_number(&payload, 1);
    answer.offset = reader_number(&payload, sizeof answer.offset);
    if (!question || payload.failed)
        return false;
    if (answer.twin) {
        struct answer *kept = arena_alloc(&recipient->report->arena, sizeof *kept);
        *kept = answer;
        kept->next = question->answer.next;
        question->answer.next = kept;
    } else {
        question->answer = answer;
    }
    return true;
}

static bool apply_record(struct results_recipient *recipient, const struct record_header *header,
                         struct reader payload)
{
    uint32_t subject = header->subject;
    struct arena *arena = &recipient->report->arena;
    if (header->type == RECORD_CALLS && subject < recipient->site_count) {
        source_calls_read(&payload, arena, recipient->sites[subject]);
        return !payload.failed;
    }
    if (header->type == RECORD_FACTS && subject < recipient->site_count)
        return apply_facts(arena, recipient->sites[subject], payload);
    if (header->type == RECORD_NODE)
        return apply_node(recipient, payload);
    if (header->type == RECORD_ANSWER)
        return apply_answer(recipient, payload);
    if (header->type == RECORD_NOTE && subject < NOTE_UNKNOWN) {
        if (!recipient->ignores_notes)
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

bool results_next(struct reader *rest, struct record_header *header, struct reader *payload)
{
    if (rest->left < sizeof *header)
        return false;
    memcpy(header, rest->at, sizeof *header);
    if (header->size <= RECORD_SIZE_MAX && header->size > rest->left - sizeof *header)
        return false;
    reader_take(rest, sizeof *header);
    *payload = reader_take(rest, header->size);
    return true;
}

void results_replay(struct reader records, struct results_recipient *recipient)
{
    struct record_header header;
    for (struct reader payload; results_next(&records, &header, &payload);)
        apply_record(recipient, &header, payload);
}

void results_apply(struct results *results, struct results_recipient *recipient)
{
    struct record_header header;
    struct reader rest = reader_over(results->bytes.bytes, results->bytes.length);
    for (struct reader payload; results_next(&rest, &header, &payload);) {
        if (payload.failed || !apply_record(recipient, &header, payload)) {
            recipient->progress = PROGRESS_CRASHED;
            reader_fail(&rest);
        } else if (recipient->keeps_transcript) {
            buffer_append(&recipient->transcript, &header, sizeof header);
            if (payload.left)
                buffer_append(&recipient->transcript, payload.at, payload.left);
        }
    }
    if (rest.left)
        memmove(results->bytes.bytes, rest.at, rest.left);
    buffer_truncate(&results->bytes, rest.left);
}
