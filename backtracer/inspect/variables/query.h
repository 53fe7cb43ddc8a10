/*
 * A query for variables: the machine frames that are wanted, with all that the reader needs to
 * know of each. The backtracer prepares it, and a forked reader works on its own copy.
 */
#pragma once

#include "backtracer/inspect/inspection.h"
#include "backtracer/report/variables.h"
#include "backtracer/symbols/variables/evaluator.h"

struct query_frame {
    struct evaluation_frame state; /* first, so that the evaluator's callback leads back here */
    size_t thread, index;          /* among the selected threads, and in that one's stack */
    uint64_t instruction;          /* an address in it */
    bool is_wanted;                /* or it is only there as a caller */

    /* The reader's. */
    struct opened_image *image;
};

/* Which variable: a frame, a call in it counted from the outermost, and a place there. */
struct variable_key {
    uint32_t frame;
    uint16_t depth, position;
};

struct query_result {
    struct variable_key key;
    struct variable variable;
};

struct query {
    struct inspection *inspection;
    int64_t wanted; /* enum option_variables */
    struct deadline deadline;
    uint64_t memory;     /* for the reader */
    struct arena *arena; /* for what is found */
    const char *global;  /* if set, the name of those that are wanted, from each frame's unit */

    struct query_frame *frames;
    size_t frame_count, frame_capacity;
    struct arena own;

    struct query_result *results;
    size_t result_count, result_capacity;
    struct address_table is_settled; /* by variable_key_number() */
    struct variable_key stuck[4];    /* each has cost a reader its life */
    size_t stuck_count;
};

enum {
    QUERY_FRAMES_MAX = 1 << 14,
    QUERY_VARIABLES_MAX = 1 << 17,
    QUERY_TEXT_MAX = 4096 /* of a name, a type or a value */
};

/* Never 0, and ascending in the order in which they are shown. */
static inline uint64_t variable_key_number(struct variable_key key)
{
    return ((uint64_t)key.frame + 1) << 32 | (uint64_t)(UINT16_MAX - key.depth) << 16 |
           key.position;
}

void query_deinit(struct query *query);

/*
 * Adds the frames of a thread that have an index below `inner` or from `outer` on, as far as none
 * was guessed. False if the query is full.
 */
bool query_add_thread(struct query *query, size_t thread, size_t inner, size_t outer);

/* Whether `outer` made the call that led to `inner`, with no frame hidden between them. */
bool query_is_caller(const struct query_frame *outer, const struct query_frame *inner);

enum query_end {
    QUERY_FINISHED,
    QUERY_AT_LIMIT,
    QUERY_OUT_OF_TIME,
    QUERY_OUT_OF_MEMORY,
    QUERY_CRASHED,
    QUERY_NO_READER,
};

/* Runs a reader, and another if one variable is the end of it. The results are in any order. */
enum query_end query_run(struct query *query);
