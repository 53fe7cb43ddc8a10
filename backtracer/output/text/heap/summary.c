#include "backtracer/output/text/heap.h"

#include <inttypes.h>
#include <string.h>

#include "backtracer/output/text/heap/accounts.h"
#include "backtracer/output/text/heap/heap_words.h"
#include "backtracer/output/text/heap/site_words.h"
#include "backtracer/output/text/stack.h"
#include "backtracer/output/text/style.h"

enum {
    NAME_COLUMN = 21,
    DETAIL_COLUMN = NAME_COLUMN + 2,
    NAME_ROOM_MIN = 24,
    FIELD_ROOM = 32,
    TOTALS_SHOWN = 8,
    RETAINERS_SHOWN = 8,
    LEAKS_SHOWN = 5,
    CYCLE_POINTERS_SHOWN = 6,
    REPEATED_STEPS_MAX = 2,
    /* Sites take lines of their own, and the whole should stay as long. */
    SITES_SHOWN = 8,
    TOTALS_BESIDE_SITES = 4,
    RETAINERS_BESIDE_SITES = 5,
};

/* What is left of the line being written, less `reserved` columns. */
static size_t room_left(const struct buffer *into, const struct view *view, size_t reserved)
{
    return less_or_zero(text_room(view), text_column(into) + reserved);
}

static void add_name(struct buffer *into, const struct view *view, enum text_style style,
                     const char *name, size_t reserved)
{
    size_t room = room_left(into, view, reserved);
    text_set_style(into, view, style);
    heap_words_add_name(into, view, name, MAX(room, NAME_ROOM_MIN));
    text_set_style(into, view, STYLE_PLAIN);
}

/* "orders", or "0x5010 (48 B) Order". With `offset`, it is a place in that node. */
static void add_node(struct buffer *into, const struct view *view, const struct heap_node *node,
                     int64_t offset)
{
    if (node->root)
        add_name(into, view, STYLE_PATH, node->root, offset ? strlen(" +1234567") : 0);
    else
        buffer_add_number(into, "0x", node->address, 16);
    if (offset)
        buffer_format(into, "%s+%" PRId64, node->root ? " " : "", offset);
    if (node->root)
        return;
    buffer_format(into, " (%s)%s", size_text(node->size).text, node->type ? " " : "");
    if (node->type)
        add_name(into, view, STYLE_FUNCTION, node->type, 0);
}

/* For where no row of its own says what an object is. */
static void add_described_node(struct buffer *into, const struct view *view,
                               const struct heap_node *node, int64_t offset)
{
    add_node(into, view, node, offset);
    if (node->root || node->type)
        return;
    if (node->held_in) {
        text_add_styled(into, view, STYLE_FAINT, " in ");
        add_name(into, view, STYLE_FUNCTION, node->held_in, 0);
    } else if (node->allocated_at) {
        text_add_styled(into, view, STYLE_FAINT, " from ");
        site_words_add_function(into, view, node->allocated_at,
                                MAX(room_left(into, view, 0), NAME_ROOM_MIN));
    }
}

/* Where a pointer lies: "Server.cache of 0x5010", or as a place in its node. */
static void add_holder(struct buffer *into, const struct view *view,
                       const struct heap_pointer *pointer)
{
    const struct heap_node *from = &pointer->from;
    if (!pointer->field) {
        add_described_node(into, view, from, pointer->offset);
        return;
    }
    add_name(into, view, from->root ? STYLE_PATH : STYLE_FUNCTION, pointer->field,
             strlen(" of 0x7f0123456789"));
    if (!from->root) {
        text_print(into, view, STYLE_FAINT, " of 0x%" PRIx64, from->address);
    } else if (!heap_words_is_in_root(pointer->field, from->root)) {
        text_add_styled(into, view, STYLE_FAINT, " of ");
        add_node(into, view, from, 0);
    }
}

static void begin_row(struct buffer *into, int64_t bytes, int64_t objects)
{
    buffer_format(into, "  %8s %8" PRId64 "  ", size_text(bytes).text, objects);
}

static void add_rest(struct buffer *into, int column, int64_t count, int64_t shown)
{
    if (count > shown)
        buffer_format(into, "%*s... and %" PRId64 " more\n", column, "", count - shown);
}

static void add_classes(struct buffer *into, const struct view *view,
                        const struct heap_totals *totals, size_t most)
{
    for (size_t i = 0; i < MIN(totals->classes.count, most); i++) {
        const struct heap_class *at = &totals->classes.all[i];
        begin_row(into, at->bytes, at->objects);
        if (at->type)
            add_name(into, view, STYLE_FUNCTION, at->type, at->held_in ? FIELD_ROOM : 0);
        if (at->held_in) {
            buffer_add(into, at->type ? " in " : "in ");
            add_name(into, view, STYLE_FUNCTION, at->held_in, 0);
        } else if (!at->type) {
            buffer_format(into, "of %" PRId64 " bytes", at->size);
        }
        buffer_add(into, "\n");
    }
}

static void add_place(struct buffer *into, const struct view *view, const struct stack *stack)
{
    site_words_add_place(into, view, stack, room_left(into, view, 0));
    buffer_add(into, "\n");
}

static void add_sites(struct buffer *into, const struct view *view,
                      const struct heap_totals *totals, size_t most)
{
    size_t shown = MIN(totals->sites.count, most);
    for (const struct heap_site *at = totals->sites.all; shown && at < totals->sites.all + shown;
         at++) {
        begin_row(into, at->bytes, at->objects);
        add_place(into, view, at->allocated_at);
        site_words_add_callers(into, view, at, DETAIL_COLUMN);
    }
    add_rest(into, NAME_COLUMN, totals->site_count, (int64_t)shown);
}

/* Where it came from, and where most of what it keeps alive did. */
static void add_origins(struct buffer *into, const struct view *view,
                        const struct heap_retainer *retainer, size_t column)
{
    const struct stack *own = retainer->node.allocated_at;
    const struct heap_site *biggest = retainer->sites.count ? retainer->sites.all : NULL;
    if (own) {
        buffer_pad(into, column);
        text_add_styled(into, view, STYLE_FAINT, "allocated by ");
        add_place(into, view, own);
    }
    if (biggest && biggest->allocated_at && !site_words_are_same(own, biggest->allocated_at)) {
        buffer_pad(into, column);
        text_print(into, view, STYLE_FAINT, "%s of it by ", size_text(biggest->bytes).text);
        add_place(into, view, biggest->allocated_at);
    }
}

static bool is_among(const struct heap_node *node, const struct heap_retainer *all, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (node->address && node->address == all[i].node.address)
            return true;
    }
    return false;
}

/*
 * From the node back to its root, as a stack runs from a function back to main. The rest of a long
 * one is left out where it joins that of a retainer `above`.
 */
static void add_path(struct buffer *into, const struct view *view, struct heap_pointers path,
                     size_t column, const struct heap_retainer *above, size_t above_count)
{
    for (size_t i = path.count; i-- > 0;) {
        const struct heap_pointer *at = &path.all[i];
        if (i >= REPEATED_STEPS_MAX && i + 1 < path.count &&
            is_among(&at[1].from, above, above_count)) {
            buffer_pad(into, column);
            text_print(into, view, STYLE_FAINT, "... as above\n");
            return;
        }
        buffer_pad(into, column);
        text_add_styled(into, view, STYLE_FAINT, at->omitted ? "... " : "held by ");
        if (at->omitted)
            buffer_add(into, heap_words_count(at->omitted, "more object").text);
        else
            add_holder(into, view, at);
        buffer_add(into, "\n");
    }
}

/* A shared_ptr is two pointers in one field. */
static bool repeats_field(const struct heap_pointer *first, const struct heap_pointer *at)
{
    return at > first && at->field && at[-1].field && strcmp(at->field, at[-1].field) == 0 &&
           at->from.address == at[-1].from.address && at->to == at[-1].to;
}

static void add_cycle(struct buffer *into, const struct view *view,
                      const struct heap_retainer *leak)
{
    for (size_t i = 0, shown = 0; i < leak->cycle.count; i++) {
        const struct heap_pointer *at = &leak->cycle.all[i];
        if (repeats_field(leak->cycle.all, at))
            continue;
        buffer_pad(into, DETAIL_COLUMN);
        if (shown++ == CYCLE_POINTERS_SHOWN) {
            buffer_format(into, "... in a cycle of %s\n",
                          heap_words_count(leak->cycle_members, "object").text);
            return;
        }
        buffer_add_number(into, "0x", at->from.address, 16);
        if (at->field) {
            buffer_add(into, " ");
            add_name(into, view, STYLE_FUNCTION, at->field, strlen(" -> 0x7f0123456789"));
        } else {
            buffer_format(into, "+%" PRId64, at->offset);
        }
        buffer_format(into, " -> 0x%" PRIx64 "\n", at->to);
    }
}

static void add_retainers(struct buffer *into, const struct view *view, const char *title,
                          const char *what_counts, const struct heap_retainer *all, size_t count)
{
    if (!count)
        return;
    text_print(into, view, STYLE_STRONG, "\n%s", title);
    buffer_format(into, ", with all that %s\n", what_counts);
    for (const struct heap_retainer *at = all; at < all + count; at++) {
        const struct heap_leak_group *group = at->same_site;
        if (group && group->count > 1) {
            begin_row(into, group->bytes, group->objects);
            buffer_format(into, "%" PRId64 " such as ", group->count);
        } else {
            begin_row(into, at->bytes, at->objects);
        }
        add_node(into, view, &at->node, 0);
        buffer_add(into, "\n");
        add_origins(into, view, at, DETAIL_COLUMN);
        add_path(into, view, at->path, DETAIL_COLUMN, all, (size_t)(at - all));
        add_cycle(into, view, at);
    }
}

static void add_leaks(struct buffer *into, const struct view *view, const char *title,
                      struct heap_retainers biggest, int64_t count)
{
    size_t shown = MIN(biggest.count, LEAKS_SHOWN);
    add_retainers(into, view, title, "was lost with them", biggest.all, shown);
    for (size_t i = 0; i < shown && count > 0; i++)
        count -= biggest.all[i].same_site ? MAX(biggest.all[i].same_site->count, 1) : 1;
    if (shown)
        add_rest(into, NAME_COLUMN, count, 0);
}

static void add_unreachable(struct buffer *into, const struct view *view,
                            const struct heap_unreachable *unreachable)
{
    text_print(into, view, STYLE_STRONG, "\nUnreachable: ");
    if (!unreachable || !unreachable->totals.objects) {
        buffer_add(into,
                   unreachable ? "nothing\n" : "unknown, as the heap was examined only in part\n");
        return;
    }
    buffer_format(into, "%s\n",
                  heap_words_amount(unreachable->totals.objects, unreachable->totals.bytes).text);
    if (unreachable->totals.sites.count)
        add_sites(into, view, &unreachable->totals, LEAKS_SHOWN);
    else
        add_classes(into, view, &unreachable->totals, TOTALS_SHOWN);
    add_leaks(into, view, "Objects that nothing points to", unreachable->lost,
              unreachable->lost_count);
    add_leaks(into, view, "Cycles that nothing else holds", unreachable->cycles,
              unreachable->cycle_count);
}

static void add_holders(struct buffer *into, const struct view *view,
                        const struct heap_holders *holders)
{
    const struct heap_retainer *object = &holders->object;
    text_print(into, view, STYLE_STRONG, "\nObject ");
    add_node(into, view, &object->node, 0);
    if (object->path.count) {
        buffer_add(into, "\n");
        add_path(into, view, object->path, 2, NULL, 0);
        buffer_format(into, "It keeps alive %s, itself included.\n",
                      heap_words_amount(object->objects, object->bytes).text);
    } else if (view->report->heap_summary->is_partial) {
        buffer_add(into, "\nNo root leads to it in the part of the heap that was read.\n");
    } else {
        buffer_add(into, "\nIt is unreachable: no root leads to it.\n");
    }
    if (holders->dominator) {
        buffer_add(into, "Every path to it goes through ");
        add_described_node(into, view, holders->dominator, 0);
        buffer_add(into, ".\n");
    }
    if (object->node.allocated_at) {
        CLEANUP(text_cells_deinit) struct text_cells cells;
        text_cells_init(&cells, view);
        struct view whole = *view; /* the limit is that of the threads' stacks */
        whole.options.limit = OPTION_UNLIMITED;
        cells.view = &whole;
        text_print(into, view, STYLE_STRONG, "\nAllocated at\n");
        text_stack_render(&cells, object->node.allocated_at, false, into);
    }

    text_print(into, view, STYLE_STRONG, "\nPointers to it: ");
    buffer_format(into, "%" PRId64 "\n", holders->pointer_count);
    for (size_t i = 0; i < holders->pointers.count; i++) {
        buffer_add(into, "  ");
        add_holder(into, view, &holders->pointers.all[i]);
        buffer_add(into, "\n");
    }
    add_rest(into, 2, holders->pointer_count, (int64_t)holders->pointers.count);
}

static void add_dangling(struct buffer *into, const struct view *view,
                         const struct heap_dangling *dangling)
{
    text_add_styled(into, view, STYLE_ALARM, "Likely use after free: ");
    text_add(into, view, dangling->register_name ? dangling->register_name : "a register");
    if (dangling->offset)
        buffer_format(into, " points %s into", heap_words_count(dangling->offset, "byte").text);
    else
        buffer_add(into, " points to");
    buffer_format(into, " a freed block of %s at 0x%" PRIx64 "\n", size_text(dangling->size).text,
                  dangling->address);
}

static void add_overview(struct buffer *into, const struct view *view,
                         const struct heap_summary *summary)
{
    text_add_styled(into, view, STYLE_STRONG, "Heap: ");
    text_print(into, view, STYLE_PLAIN, "%s%s in use", summary->is_partial ? "at least " : "",
               heap_words_amount(summary->totals.objects, summary->totals.bytes).text);
    /* Only an allocator whose arenas were read, and to their ends, says what it has free. */
    if (summary->arenas && (summary->free_bytes || !summary->is_partial))
        buffer_format(into, ", %s free", size_text(summary->free_bytes).text);
    text_print(into, view, STYLE_PLAIN, " (%s",
               summary->allocator ? summary->allocator : "unknown allocator");
    if (summary->arenas)
        buffer_format(into, ", %s", heap_words_count(summary->arenas, "arena").text);
    buffer_add(into, ")\n");
}

static bool has_fields(const struct heap_totals *totals)
{
    for (size_t i = 0; i < totals->classes.count; i++) {
        if (totals->classes.all[i].held_in && !totals->classes.all[i].type)
            return true;
    }
    return false;
}

void text_heap_add(struct buffer *into, const struct view *view)
{
    const struct heap_summary *summary = view->report->heap_summary;
    add_overview(into, view, summary);
    if (summary->residence)
        text_residence_add(into, view, summary->residence);
    if (summary->growth) {
        text_growth_add(into, view, summary->growth);
        return;
    }
    for (size_t i = 0; i < summary->dangling.count; i++)
        add_dangling(into, view, &summary->dangling.all[i]);
    if (summary->holders) {
        add_holders(into, view, summary->holders);
        return;
    }
    bool has_sites = summary->totals.sites.count;
    if (has_sites) {
        text_print(into, view, STYLE_STRONG, "\n     Bytes  Objects  Allocated by\n");
        add_sites(into, view, &summary->totals, SITES_SHOWN);
    }
    if (summary->totals.classes.count) {
        text_print(into, view, STYLE_STRONG, "\n     Bytes  Objects  Type, or else %ssize\n",
                   has_fields(&summary->totals) ? "field or " : "");
        add_classes(into, view, &summary->totals, has_sites ? TOTALS_BESIDE_SITES : TOTALS_SHOWN);
    }
    text_shared_add(into, view, &summary->shared);
    add_retainers(into, view, "Biggest retainers", "only they keep alive", summary->retainers.all,
                  heap_words_retainer_count(&summary->retainers,
                                            has_sites ? RETAINERS_BESIDE_SITES : RETAINERS_SHOWN));
    add_unreachable(into, view, summary->unreachable);
}
