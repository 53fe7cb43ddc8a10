/*
 * journalctl's short and cat forms do not mark where journald split a line, and cat does not say
 * who wrote one. So a report that is unfinished at a piece's length waits here for the lines that
 * carry its JSON on. Where a line would fit two reports, neither gets it.
 */
#pragma once

#include "backtracer/input/log_streams.h"

enum {
    SPLIT_REPORTS_MAX = 64
};

struct json_position {
    size_t depth;
    bool is_in_string, is_escaped;
};

struct split_report {
    char *writer, *service, *tag;
    char *margin; /* a prefix of no known kind before each piece, or empty */
    struct buffer text;
    size_t line, piece_size;
    struct json_position position; /* at the end of the text */
};

/* Ready once `streams` is set, and the rest is zero. */
struct journal_pieces {
    struct log_streams *streams; /* where a line goes once it is whole, or given up */
    struct split_report waiting[SPLIT_REPORTS_MAX];
    size_t count;
    bool was_ambiguous;
};

/* Each returns whether it took the record, as a report's first piece or as a later one. */
bool journal_pieces_begin(struct journal_pieces *pieces, const struct log_record *record);
bool journal_pieces_continue(struct journal_pieces *pieces, const struct log_record *record);

/* Gives up the reports that began before `line`. SIZE_MAX frees everything. */
void journal_pieces_end_before(struct journal_pieces *pieces, size_t line);
