/*
 * The stream in which a worker tells its parent what it has found out about one image.
 *
 * Each record stands alone, and a later one about an address replaces an earlier one. So the
 * stream may end anywhere, and what came before is still true. The parent trusts none of it: the
 * writer has been parsing the target's files.
 */
#pragma once

#include <stdbool.h>

#include "backtracer/symbols/call_facts.h"

/* The last three end the stream. */
enum results_progress {
    PROGRESS_NONE,
    PROGRESS_NAMED, /* the symbol tables have been read */
    PROGRESS_OUT_OF_MEMORY,
    PROGRESS_CRASHED,
    PROGRESS_FINISHED,
};

enum record_type {
    RECORD_CALLS,    /* of an address; see call_facts.h for this payload and the last two */
    RECORD_NOTE,     /* of an enum note_code; its text */
    RECORD_PROGRESS, /* of an enum results_progress; empty */
    RECORD_FACTS,    /* of an address */
    RECORD_NODE,
    RECORD_ANSWER, /* four strings, empty for none, three flags and an offset */
};

struct record_header {
    uint32_t type;
    uint32_t subject;
    uint32_t size; /* of what follows */
};

/* Both ends keep the bytes that they have not yet passed on. */
struct results {
    int fd; /* for the writer, -1 collects everything in `bytes` */
    struct buffer bytes;
};

void results_add_calls(struct results *results, size_t address_index,
                       const struct source_call *calls, size_t count);

void results_add_facts(struct results *results, size_t address_index,
                       const struct site_facts *facts);
void results_add_node(struct results *results, const struct call_node *node);

void results_add_answer(struct results *results, const struct answer *answer);

PRINTF_LIKE(3)
void results_note(struct results *results, enum note_code note, const char *format, ...);

/* Sends what has gathered. */
void results_flush(struct results *results);

/* Flushes too. It allocates nothing if there is an fd, so it works when memory has run out. */
void results_progress(struct results *results, enum results_progress progress);

/* Where the records go. `sites` is parallel to the worker's addresses. */
struct results_recipient {
    struct report *report;
    struct site **sites;
    size_t site_count;
    enum results_progress progress; /* the latest */
    const char *image_path;
    bool has_names; /* it has been PROGRESS_NAMED */
    struct call_node *nodes;
    struct question *question; /* NULL unless it is about this image */
    bool ignores_notes;        /* an earlier worker has sent them */
    bool keeps_transcript;
    struct buffer transcript; /* the records that were sound */
};

/* Moves the whole records of `results` into the report. A malformed one counts as a crash. */
void results_apply(struct results *results, struct results_recipient *recipient);

/* Applies records from a transcript. */
void results_replay(struct reader records, struct results_recipient *recipient);

/* Takes the next record. False if no whole one is left. */
bool results_next(struct reader *rest, struct record_header *header, struct reader *payload);
