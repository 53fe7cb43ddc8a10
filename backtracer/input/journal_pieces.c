#include "backtracer/input/journal_pieces.h"

#include <string.h>

#include "backtracer/base/alloc.h"
#include "backtracer/input/journal_entry.h"
#include "backtracer/input/line_prefix.h"

static const char report_start[] = "{\"inquest\":";

/* False if the text cannot be the next part of the value, or goes on after its end. */
static bool advance(struct json_position *position, const char *text, size_t length)
{
    for (size_t i = 0; i < length; i++) {
        if (!position->depth)
            return false;
        if (position->is_escaped)
            position->is_escaped = false;
        else if (text[i] == '"')
            position->is_in_string = !position->is_in_string;
        else if (position->is_in_string)
            position->is_escaped = text[i] == '\\';
        else if (text[i] == '{' || text[i] == '[')
            position->depth++;
        else if (text[i] == '}' || text[i] == ']')
            position->depth--;
        else if (!strchr(",: 0123456789+-.Etruefalsn", text[i]))
            return false;
    }
    return true;
}

struct piece {
    const char *text; /* NULL if the record lacks the report's margin */
    size_t length;
};

static struct piece piece_in(const struct split_report *report, const struct log_record *record)
{
    const char *text = line_prefix_skip(report->margin, record->text);
    return (struct piece){text, text ? record->length - (size_t)(text - record->text) : 0};
}

static void add_piece(struct split_report *report, struct piece piece,
                      struct json_position position)
{
    buffer_append(&report->text, piece.text, piece.length);
    if (position.depth)
        buffer_pad(&report->text, report->piece_size - piece.length); /* journald trims pieces */
    report->position = position;
}

static void pass_on(struct journal_pieces *pieces, size_t index)
{
    struct split_report report = pieces->waiting[index];
    pieces->count--;
    memmove(&pieces->waiting[index], &pieces->waiting[index + 1],
            (pieces->count - index) * sizeof report);
    log_streams_add(pieces->streams,
                    &(struct log_record){report.writer, report.service, report.text.bytes,
                                         report.text.length, report.line, .tag = report.tag});
    buffer_deinit(&report.text);
    free(report.writer);
    free(report.service);
    free(report.tag);
    free(report.margin);
}

bool journal_pieces_begin(struct journal_pieces *pieces, const struct log_record *record)
{
    const char *start = memmem(record->text, record->length, report_start, strlen(report_start));
    if (!start)
        return false;
    size_t margin = journal_piece_size(record->length) ? 0 : (size_t)(start - record->text);
    size_t piece_size = journal_piece_size(record->length - margin);
    struct json_position position = {.depth = 1};
    if (!piece_size ||
        !advance(&position, start + 1, (size_t)(record->text + record->length - start - 1)) ||
        !position.depth)
        return false;
    for (size_t i = pieces->count; *record->writer && i--;) {
        if (strcmp(pieces->waiting[i].writer, record->writer) == 0)
            pass_on(pieces, i);
    }
    if (pieces->count == SPLIT_REPORTS_MAX)
        pass_on(pieces, 0);
    struct split_report *report = &pieces->waiting[pieces->count++];
    *report = (struct split_report){alloc_string(record->writer),
                                    record->service ? alloc_string(record->service) : NULL,
                                    record->tag ? alloc_string(record->tag) : NULL,
                                    alloc_check(strndup(record->text, margin)),
                                    .line = record->line,
                                    .piece_size = piece_size};
    add_piece(report, piece_in(report, record), position);
    return true;
}

static bool fits(const struct split_report *report, const struct log_record *record,
                 struct json_position *after)
{
    *after = report->position;
    struct piece piece = piece_in(report, record);
    if (!piece.text || strcmp(report->writer, record->writer) != 0 ||
        report->text.length > REPORT_TEXT_MAX || !advance(after, piece.text, piece.length))
        return false;
    /* Any text would fit inside a string, but none of ours is as long as a piece. */
    return !after->depth || (journal_piece_size(piece.length) == report->piece_size &&
                             memchr(piece.text, '"', piece.length));
}

bool journal_pieces_continue(struct journal_pieces *pieces, const struct log_record *record)
{
    if (!pieces->count || memmem(record->text, record->length, report_start, strlen(report_start)))
        return false;
    size_t fitting[SPLIT_REPORTS_MAX], count = 0;
    struct json_position position = {0}, after;
    for (size_t i = 0; i < pieces->count; i++) {
        if (fits(&pieces->waiting[i], record, &after)) {
            fitting[count++] = i;
            position = after;
        }
    }
    if (count == 1)
        add_piece(&pieces->waiting[*fitting], piece_in(&pieces->waiting[*fitting], record),
                  position);
    pieces->was_ambiguous |= count > 1;
    for (size_t i = count; (count > 1 || !position.depth) && i--;)
        pass_on(pieces, fitting[i]);
    return count;
}

void journal_pieces_end_before(struct journal_pieces *pieces, size_t line)
{
    while (pieces->count && pieces->waiting[0].line < line)
        pass_on(pieces, 0);
}
