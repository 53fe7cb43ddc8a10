/* The `heap` member of a JSON report, in both directions. */
#include "backtracer/report/heap_summary.h"
#include "backtracer/report/json/document.h"

enum {
    LIST_MAX = 40 /* more than a summary of ours has in any list */
};

typedef void describer(struct fields *fields, void *value);

/* Each returns `value`, which is NULL for reading, or else what it has read. */
static void *describe_object(struct fields *outer, const char *key, void *value, size_t size,
                             describer *describe)
{
    struct fields fields;
    if (!fields_open(&fields, outer, key, value))
        return value;
    if (!value)
        value = arena_alloc(outer->arena, size);
    describe(&fields, value);
    fields_close(&fields);
    return value;
}

static void *describe_list(struct fields *outer, const char *key, void *value, size_t *count,
                           size_t size, describer *describe)
{
    struct fields list, fields;
    if (!fields_open_list(&list, outer, key, value))
        return value;
    if (!value) {
        *count = MIN(json_length(list.stored), LIST_MAX);
        value = arena_alloc(outer->arena, *count * size);
    }
    for (size_t i = 0; i < *count; i++) {
        if (fields_open_element(&fields, &list, json_element(list.stored, i))) {
            describe(&fields, (char *)value + i * size);
            fields_close(&fields);
        }
    }
    fields_close_list(&list);
    return value;
}

#define FIELD_OBJECT(fields, key, at, describe)                                                    \
    ((at) = describe_object(fields, key, at, sizeof *(at), describe))
#define FIELD_LIST(fields, key, list, describe)                                                    \
    ((list).all =                                                                                  \
         describe_list(fields, key, (list).all, &(list).count, sizeof *(list).all, describe))

static void describe_node(struct fields *fields, void *value)
{
    struct heap_node *node = value;
    field_text(fields, "root", &node->root);
    if (node->root)
        return;
    field_address(fields, "address", &node->address);
    FIELD_INTEGER(fields, "size", &node->size);
    field_text(fields, "type", &node->type);
}

static void describe_pointer(struct fields *fields, void *value)
{
    struct heap_pointer *pointer = value;
    FIELD_NONZERO(fields, "omitted", &pointer->omitted);
    if (pointer->omitted)
        return;
    describe_node(fields, &pointer->from);
    FIELD_INTEGER(fields, "offset", &pointer->offset);
    field_address(fields, "to", &pointer->to);
}

static void describe_retainer(struct fields *fields, void *value)
{
    struct heap_retainer *retainer = value;
    describe_node(fields, &retainer->node);
    FIELD_INTEGER(fields, "retained_objects", &retainer->objects);
    FIELD_INTEGER(fields, "retained_bytes", &retainer->bytes);
    FIELD_LIST(fields, "path", retainer->path, describe_pointer);
}

static void describe_leak(struct fields *fields, void *value)
{
    struct heap_retainer *leak = value;
    describe_retainer(fields, leak);
    FIELD_NONZERO(fields, "members", &leak->cycle_members);
    FIELD_LIST(fields, "pointers", leak->cycle, describe_pointer);
}

static void describe_class(struct fields *fields, void *value)
{
    struct heap_class *class = value;
    field_text(fields, "type", &class->type);
    FIELD_NONZERO(fields, "size", &class->size);
    FIELD_INTEGER(fields, "objects", &class->objects);
    FIELD_INTEGER(fields, "bytes", &class->bytes);
}

static void describe_totals(struct fields *fields, struct heap_totals *totals)
{
    FIELD_INTEGER(fields, "objects", &totals->objects);
    FIELD_INTEGER(fields, "bytes", &totals->bytes);
    FIELD_LIST(fields, "totals", totals->classes, describe_class);
}

static void describe_holders(struct fields *fields, void *value)
{
    struct heap_holders *holders = value;
    describe_retainer(fields, &holders->object);
    FIELD_OBJECT(fields, "dominator", holders->dominator, describe_node);
    FIELD_LIST(fields, "pointers", holders->pointers, describe_pointer);
    FIELD_INTEGER(fields, "pointer_count", &holders->pointer_count);
}

static void describe_unreachable(struct fields *fields, void *value)
{
    struct heap_unreachable *unreachable = value;
    describe_totals(fields, &unreachable->totals);
    FIELD_INTEGER(fields, "lost_count", &unreachable->lost_count);
    FIELD_LIST(fields, "lost", unreachable->lost, describe_leak);
    FIELD_INTEGER(fields, "cycle_count", &unreachable->cycle_count);
    FIELD_LIST(fields, "cycles", unreachable->cycles, describe_leak);
}

static void describe_dangling(struct fields *fields, void *value)
{
    struct heap_dangling *dangling = value;
    field_text(fields, "register", &dangling->register_name);
    field_address(fields, "address", &dangling->address);
    FIELD_INTEGER(fields, "size", &dangling->size);
    FIELD_INTEGER(fields, "offset", &dangling->offset);
}

static void describe_corruption(struct fields *fields, void *value)
{
    struct heap_corruption *corruption = value;
    field_address(fields, "chunk", &corruption->chunk);
    FIELD_OBJECT(fields, "before", corruption->before, describe_node);
}

static void describe_summary(struct fields *fields, void *value)
{
    struct heap_summary *summary = value;
    field_text(fields, "allocator", &summary->allocator);
    field_flag(fields, "partial", &summary->is_partial);
    FIELD_INTEGER(fields, "arenas", &summary->arenas);
    FIELD_INTEGER(fields, "free_bytes", &summary->free_bytes);
    FIELD_INTEGER(fields, "pointers", &summary->pointers);
    describe_totals(fields, &summary->totals);
    FIELD_OBJECT(fields, "corruption", summary->corruption, describe_corruption);
    FIELD_LIST(fields, "dangling", summary->dangling, describe_dangling);
    FIELD_LIST(fields, "retainers", summary->retainers, describe_retainer);
    FIELD_OBJECT(fields, "holders", summary->holders, describe_holders);
    FIELD_OBJECT(fields, "unreachable", summary->unreachable, describe_unreachable);
}

/* In a report that was read back, it is copied as it was stored, graph and all. */
void describe_heap(const struct document *document, struct fields *outer)
{
    const struct view *view = document->view;
    struct heap_summary *summary = document->report->heap_summary;
    struct fields fields;
    if (field_copy(outer, "heap") || !fields_open(&fields, outer, "heap", summary))
        return;
    FIELD_OBJECT(&fields, "summary", summary, describe_summary);
    if (!view)
        document->report->heap_summary = summary;
    else if (view->write_heap_graph)
        view->write_heap_graph(document, fields.writer);
    fields_close(&fields);
}
