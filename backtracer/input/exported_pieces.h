/*
 * Docker's drivers for clouds send each piece of a long line as an event of its own, and an export
 * has no mark on them. This finds them in its records, for journal_pieces.h to join.
 */
#pragma once

#include "backtracer/input/journal_pieces.h"

/* Whether a line of JSON is worth parsing for a piece. */
bool exported_pieces_may_be_in(const struct journal_pieces *pieces, const char *line);

/* Each returns whether it took a piece out of the record. */
bool exported_pieces_in_json(struct journal_pieces *pieces, struct json *object, size_t line);
bool exported_pieces_in_csv(struct journal_pieces *pieces, const struct log_record *row);
