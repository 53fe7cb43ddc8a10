/*
 * An entry of systemd's journal, from the forms of journalctl that give its fields: the JSON ones,
 * verbose and export. Fields come in any order, so an entry counts only once it has ended.
 */
#pragma once

#include "backtracer/input/log_streams.h"

enum journal_field {
    JOURNAL_MESSAGE,
    JOURNAL_LINE_BREAK,
    JOURNAL_IS_PARTIAL,
    JOURNAL_STREAM,
    JOURNAL_PID,
    JOURNAL_PRIORITY,
    JOURNAL_CONTAINER,
    JOURNAL_USER_UNIT,
    JOURNAL_UNIT,
    JOURNAL_TAG,
    JOURNAL_FIELD_COUNT
};

enum journal_form {
    JOURNAL_NO_ENTRY,
    JOURNAL_VERBOSE,
    JOURNAL_EXPORT
};

/* Ready once `streams` is set, and the rest is zero. */
struct journal_entry {
    struct log_streams *streams;
    size_t omitted; /* how many long messages journalctl has left out, for want of --all */
    enum journal_form form;
    struct buffer fields[JOURNAL_FIELD_COUNT];
    size_t line;
    struct buffer *latest; /* the field that is being read, or NULL for one that we do not need */
    bool is_in_binary;
    struct buffer binary; /* the export form's size and bytes, so far */
};

/* False if the line is no part of an entry in the verbose or export form. */
bool journal_entry_add_line(struct journal_entry *entry, const char *line, size_t length,
                            size_t number);

/* False if the object is no entry. */
bool journal_entry_add_json(struct journal_entry *entry, struct json *object, size_t line);

/* Ends the last entry, and frees what it holds. */
void journal_entry_finish(struct journal_entry *entry);

/* The size of the pieces if a message of this length may be one, trimmed or not. Otherwise 0. */
size_t journal_piece_size(size_t length);

/* Whether this is what journalctl prints for a piece that starts or ends inside a character. */
bool journal_is_omitted_piece(const char *message);
