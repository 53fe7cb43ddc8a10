#include "backtracer/input/exported_pieces.h"

#include <string.h>

#include "backtracer/base/alloc.h"
#include "backtracer/input/csv_service.h"
#include "backtracer/input/record_service.h"

static bool take(struct journal_pieces *pieces, const char *stream, const char *service,
                 const char *text, size_t line)
{
    AUTO_FREE char *writer =
        alloc_format("export %s %s", stream ? stream : "", service ? service : "");
    struct log_record record = {writer, service, text, strlen(text), line};
    return journal_pieces_continue(pieces, &record) || journal_pieces_begin(pieces, &record);
}

static bool is_worth_a_look(const struct journal_pieces *pieces, const char *text)
{
    return pieces->count || strnlen(text, DOCKER_PIECE_SIZE) == DOCKER_PIECE_SIZE;
}

bool exported_pieces_may_be_in(const struct journal_pieces *pieces, const char *line)
{
    return is_worth_a_look(pieces, line) && strstr(line, "\"message\"");
}

bool exported_pieces_in_json(struct journal_pieces *pieces, struct json *object, size_t line)
{
    const char *text = json_string_of(object, "message");
    return text && is_worth_a_look(pieces, text) &&
           take(pieces, json_string_of(object, "logStreamName"), record_service_in(object), text,
                line);
}

bool exported_pieces_in_csv(struct journal_pieces *pieces, const struct log_record *row)
{
    if (strstr(row->text, "{\"inquest\":") || !is_worth_a_look(pieces, row->text))
        return false;
    for (const char *rest = row->text; rest;) {
        AUTO_FREE char *field = csv_take_field(&rest, ',');
        AUTO_FREE char *text = csv_undouble_quotes(field);
        if (take(pieces, NULL, row->service, text, row->line))
            return true;
    }
    return false;
}
