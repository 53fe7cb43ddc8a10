/*
 * What an image's files say about calls: whom each call site names, which functions share code,
 * and where a function leaves by a jump. A worker finds these out, and its parent holds them
 * against the stacks (calls/stack_links.h).
 */
#pragma once

#include "backtracer/base/buffer.h"
#include "backtracer/report/report.h"
#include "backtracer/symbols/bytes/reader.h"

enum target_kind {
    TARGET_OWN,     /* as the image's own DWARF has it */
    TARGET_EXPORT,  /* another image asks, so only an exported function will do */
    TARGET_IN_CODE, /* whatever the call that returns to `address` imports */
};

/* The function that a call site names. A zeroed one stands for a call through a pointer. */
struct call_target {
    const char *name; /* the linkage name, if the DWARF has one */
    uint64_t address; /* of its entry; 0 if only a symbol can tell */
    enum target_kind kind;
};

/* A tail call. */
struct call_jump {
    struct call_target target;
    struct site site; /* a worker gives only its kind, offset and calls */
    bool
        is_folding; /* it is all that gcc has left of a function with the same code as the target */
};

enum node_kind {
    NODE_UNKNOWN,  /* it may be any function, as an IFUNC is */
    NODE_ABSENT,   /* the image has no such symbol */
    NODE_IMPORTED, /* by the one name that it has, with the version if that is known */
    NODE_OPAQUE,   /* a function that may have more jumps than are listed */
    NODE_COMPLETE,
};

/* What a target turns out to be in one image. */
struct call_node {
    struct call_target target;
    enum node_kind kind;
    struct name_list symbols;
    struct call_jump *jumps;
    size_t jump_count;
    bool is_replaceable; /* its own image calls it through the PLT, so another may stand in */
    bool is_wanted;      /* no worker has been asked yet */
    struct call_node *next;
};

/* One of several functions that have been folded into the same code. */
struct call_twin {
    const char *symbol;
    struct call_target target;
    struct site site;                     /* a worker gives only its calls and `lacks_own_dwarf` */
    const struct source_finding *finding; /* the worker's own; NULL unless its code is described */
};

struct site_facts {
    struct name_list symbols; /* all that name the function around it */
    uint64_t start;           /* where those symbols do */
    struct call_target target;
    struct call_twin *twins;
    size_t twin_count;
};

static inline bool call_target_is_known(const struct call_target *target)
{
    return target->name || target->address;
}

/* NULL if the list has none. */
struct call_node *call_node_find(struct call_node *first, const struct call_target *target);

/* The same, but adds one of NODE_UNKNOWN. The target's name must outlast the list. */
struct call_node *call_node_obtain(struct call_node **first, const struct call_target *target,
                                   struct arena *arena);

/*
 * The payloads of a worker's records (results.h). What is read is not trusted, and is copied into
 * the arena; it is sound only if the reader has not failed.
 */
void source_calls_write(struct buffer *payload, const struct source_call *calls, size_t count);
void source_calls_read(struct reader *payload, struct arena *arena, struct site *site);
void site_facts_write(struct buffer *payload, const struct site_facts *facts);
struct site_facts site_facts_read(struct reader *payload, struct arena *arena);
void call_node_write(struct buffer *payload, const struct call_node *node);
struct call_node call_node_read(struct reader *payload, struct arena *arena);
