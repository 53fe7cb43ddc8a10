/*
 * What a reader says to the backtracer, over a stream socket: each message is a header and its
 * payload. The backtracer trusts none of it, since the reader has been parsing the target's files.
 */
#pragma once

#include "backtracer/inspect/variables/query.h"

enum message_kind {
    MESSAGE_READ,     /* `number` is a page's address. The reply is a struct page_reply */
    MESSAGE_VARIABLE, /* a name, a type and a value follow, each with its NUL */
    MESSAGE_END,      /* `number` is an enum query_end */
};

struct message {
    uint32_t kind;
    uint32_t size; /* of the payload */
    uint64_t number;
    struct variable_key key;
    uint8_t is_argument, has_value, is_unreadable;
    uint8_t unused[5];
};

struct page_reply {
    uint8_t bytes[CACHE_PAGE_SIZE];
    uint8_t is_readable;
};

/* Shared memory, in which the reader shows which variable it is at. */
struct reader_progress {
    volatile bool is_at_variable;
    volatile struct variable_key key;
};

/* The reader's whole life, in the forked child. */
_Noreturn void reader_run(struct query *query, int socket, struct reader_progress *progress);
