/* The `heap` member of a JSON report, in both directions. */
#include "backtracer/report/json/heap_fields.h"

static void describe_node(const struct document *document, struct fields *fields, void *value)
{
    struct heap_node *node = value;
    field_text(fields, "root", &node->root);
    if (node->root)
        return;
    field_address(fields, "address", &node->address);
    FIELD_INTEGER(fields, "size", &node->size);
    field_text(fields, "type", &node->type);
    field_text(fields, "held_in", &node->held_in);
    describe_allocation_stack(document, fields, "allocated_at", &node->allocated_at);
}

static void describe_pointer(const struct document *document, struct fields *fields, void *value)
{
    struct heap_pointer *pointer = value;
    FIELD_NONZERO(fields, "omitted", &pointer->omitted);
    if (pointer->omitted)
        return;
    describe_node(document, fields, &pointer->from);
    FIELD_INTEGER(fields, "offset", &pointer->offset);
    field_address(fields, "to", &pointer->to);
    field_text(fields, "field", &pointer->field);
    FIELD_NONZERO(fields, "links", &pointer->links);
}

static void describe_site_total(const struct document *document, struct fields *fields, void *value)
{
    struct heap_site *site = value;
    field_text(fields, "key", &site->key);
    field_text(fields, "type", &site->type);
    FIELD_INTEGER(fields, "objects", &site->objects);
    FIELD_INTEGER(fields, "bytes", &site->bytes);
    describe_allocation_stack(document, fields, "allocated_at", &site->allocated_at);
}

void describe_heap_site(const struct document *document, struct fields *fields, void *value)
{
    struct heap_site *site = value;
    describe_site_total(document, fields, site);
    FIELD_LIST(document, fields, "callers", site->callers, describe_site_total);
}

static void describe_retainer(const struct document *document, struct fields *fields, void *value)
{
    struct heap_retainer *retainer = value;
    describe_node(document, fields, &retainer->node);
    FIELD_INTEGER(fields, "retained_objects", &retainer->objects);
    FIELD_INTEGER(fields, "retained_bytes", &retainer->bytes);
    FIELD_LIST(document, fields, "path", retainer->path, describe_pointer);
    FIELD_LIST(document, fields, "sites", retainer->sites, describe_heap_site);
}

static void describe_leak_group(const struct document *document, struct fields *fields, void *value)
{
    (void)document;
    struct heap_leak_group *group = value;
    FIELD_INTEGER(fields, "count", &group->count);
    FIELD_INTEGER(fields, "retained_objects", &group->objects);
    FIELD_INTEGER(fields, "retained_bytes", &group->bytes);
}

static void describe_leak(const struct document *document, struct fields *fields, void *value)
{
    struct heap_retainer *leak = value;
    describe_retainer(document, fields, leak);
    FIELD_NONZERO(fields, "members", &leak->cycle_members);
    FIELD_LIST(document, fields, "pointers", leak->cycle, describe_pointer);
    FIELD_OBJECT(document, fields, "same_site", leak->same_site, describe_leak_group);
}

static void describe_class(const struct document *document, struct fields *fields, void *value)
{
    (void)document;
    struct heap_class *class = value;
    field_text(fields, "type", &class->type);
    field_text(fields, "held_in", &class->held_in);
    FIELD_NONZERO(fields, "size", &class->size);
    FIELD_INTEGER(fields, "objects", &class->objects);
    FIELD_INTEGER(fields, "bytes", &class->bytes);
}

static void describe_totals(const struct document *document, struct fields *fields,
                            struct heap_totals *totals)
{
    FIELD_INTEGER(fields, "objects", &totals->objects);
    FIELD_INTEGER(fields, "bytes", &totals->bytes);
    FIELD_LIST(document, fields, "totals", totals->classes, describe_class);
    FIELD_LIST(document, fields, "sites", totals->sites, describe_heap_site);
    FIELD_NONZERO(fields, "site_count", &totals->site_count);
}

static void describe_holders(const struct document *document, struct fields *fields, void *value)
{
    struct heap_holders *holders = value;
    describe_retainer(document, fields, &holders->object);
    FIELD_OBJECT(document, fields, "dominator", holders->dominator, describe_node);
    FIELD_LIST(document, fields, "pointers", holders->pointers, describe_pointer);
    FIELD_INTEGER(fields, "pointer_count", &holders->pointer_count);
}

static void describe_unreachable(const struct document *document, struct fields *fields,
                                 void *value)
{
    struct heap_unreachable *unreachable = value;
    describe_totals(document, fields, &unreachable->totals);
    FIELD_INTEGER(fields, "lost_count", &unreachable->lost_count);
    FIELD_LIST(document, fields, "lost", unreachable->lost, describe_leak);
    FIELD_INTEGER(fields, "cycle_count", &unreachable->cycle_count);
    FIELD_LIST(document, fields, "cycles", unreachable->cycles, describe_leak);
}

static void describe_dangling(const struct document *document, struct fields *fields, void *value)
{
    (void)document;
    struct heap_dangling *dangling = value;
    field_text(fields, "register", &dangling->register_name);
    field_address(fields, "address", &dangling->address);
    FIELD_INTEGER(fields, "size", &dangling->size);
    FIELD_INTEGER(fields, "offset", &dangling->offset);
}

static void describe_corruption(const struct document *document, struct fields *fields, void *value)
{
    struct heap_corruption *corruption = value;
    field_address(fields, "chunk", &corruption->chunk);
    FIELD_OBJECT(document, fields, "before", corruption->before, describe_node);
}

static void describe_summary(const struct document *document, struct fields *fields, void *value)
{
    struct heap_summary *summary = value;
    field_text(fields, "allocator", &summary->allocator);
    field_flag(fields, "partial", &summary->is_partial);
    FIELD_NONZERO(fields, "arenas", &summary->arenas);
    if (summary->arenas)
        FIELD_INTEGER(fields, "free_bytes", &summary->free_bytes);
    FIELD_INTEGER(fields, "pointers", &summary->pointers);
    describe_totals(document, fields, &summary->totals);
    FIELD_OBJECT(document, fields, "corruption", summary->corruption, describe_corruption);
    FIELD_LIST(document, fields, "dangling", summary->dangling, describe_dangling);
    FIELD_LIST(document, fields, "retainers", summary->retainers, describe_retainer);
    FIELD_OBJECT(document, fields, "holders", summary->holders, describe_holders);
    FIELD_OBJECT(document, fields, "unreachable", summary->unreachable, describe_unreachable);
    describe_heap_accounts(document, fields, summary);
}

/* In a report that was read back, the graph is copied as it was stored. */
void describe_heap(const struct document *document, struct fields *outer)
{
    const struct view *view = document->view;
    struct heap_summary *summary = document->report->heap_summary;
    struct fields fields;
    if (!fields_open(&fields, outer, "heap", summary))
        return;
    FIELD_OBJECT(document, &fields, "summary", summary, describe_summary);
    if (!view)
        document->report->heap_summary = summary;
    else if (view->write_heap_graph)
        view->write_heap_graph(document, fields.writer);
    fields_close(&fields);
}
