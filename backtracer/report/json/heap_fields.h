/* Objects and lists that live in the report's arena, as the heap's do, in both directions. */
#pragma once

#include "backtracer/report/heap_summary.h"
#include "backtracer/report/json/document.h"

enum {
    HEAP_LIST_MAX = 40 /* more than a summary of ours has in any list */
};

typedef void describer(const struct document *document, struct fields *fields, void *value);

/* Each returns `value`, which is NULL for reading, or else what it has read. */
void *describe_object(const struct document *document, struct fields *outer, const char *key,
                      void *value, size_t size, describer *describe);
void *describe_list(const struct document *document, struct fields *outer, const char *key,
                    void *value, size_t *count, size_t most, size_t size, describer *describe);

#define FIELD_OBJECT(document, fields, key, at, describe)                                          \
    ((at) = describe_object(document, fields, key, at, sizeof *(at), describe))

/* `list` has `all` and `count`. Stored elements past `most` are not read, but are written again. */
#define FIELD_LIST_UP_TO(document, fields, key, list, most, describe)                              \
    ((list).all = describe_list(document, fields, key, (list).all, &(list).count, most,            \
                                sizeof *(list).all, describe))
#define FIELD_LIST(document, fields, key, list, describe)                                          \
    FIELD_LIST_UP_TO(document, fields, key, list, HEAP_LIST_MAX, describe)

/* `*stack` may be NULL. One that is read is the report's, and can gain names. */
void describe_allocation_stack(const struct document *document, struct fields *outer,
                               const char *key, struct stack **stack);

describer describe_heap_site;

/* The members `process`, `shared`, `census` and `growth` of a summary. */
void describe_heap_accounts(const struct document *document, struct fields *fields,
                            struct heap_summary *summary);
