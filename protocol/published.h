/*
 * What a hook keeps in its memory for a tracer, which gets no crash context. The hook exports it
 * under WIRE_PUBLISHED_SYMBOL. As in the context, the size is fixed and zero means unknown.
 */
#pragma once

#include "protocol/crash_context.h"

#define WIRE_PUBLISHED_SYMBOL "__inquest_published"

/* The fields of the same names in a wire_thread. */
struct wire_thread_facts {
    uint64_t started_by;
    uint64_t origin;
    uint64_t signal_stack;
};

struct wire_published {
    struct wire_header header; /* zero until the hook has loaded */
    uint32_t answers_dumps;    /* false under dump=no or enable=no */
    uint32_t reserved_1;
    uint64_t thread_facts_offset; /* from each thread's thread pointer to its wire_thread_facts */

    /* The fields of the same names in the crash context. */
    struct wire_span options;
    struct wire_span start_directory;
    uint64_t annotations;
    uint64_t journal_slabs;
    uint8_t reserved[48];
};

_Static_assert(sizeof(struct wire_published) == 128, "the wire layout is fixed");
