#include "backtracer/output/text/heap.h"

#include <inttypes.h>

#include "backtracer/output/text/heap_words.h"
#include "backtracer/output/text/style.h"

enum {
    NAME_COLUMN = 21,
    DETAIL_COLUMN = NAME_COLUMN + 2,
    ADDRESS_AND_SIZE_WIDTH = 26,
    NAME_ROOM_MIN = 32,
    TOTALS_SHOWN = 8,
    RETAINERS_SHOWN = 8,
    LEAKS_SHOWN = 5,
    CYCLE_POINTERS_SHOWN = 6,
};

static void add_name(struct buffer *into, const struct view *view, const struct heap_node *node)
{
    size_t room = less_or_zero(text_room(view), DETAIL_COLUMN + ADDRESS_AND_SIZE_WIDTH);
    text_set_style(into, view, node->root ? STYLE_PATH : STYLE_FUNCTION);
    heap_words_add_name(into, view, heap_words_name_of(node), MAX(room, NAME_ROOM_MIN));
    text_set_style(into, view, STYLE_PLAIN);
}

/* "orders", or "0x5010 (48 B) Order". With `offset`, it is a place in that node. */
static void add_node(struct buffer *into, const struct view *view, const struct heap_node *node,
                     int64_t offset)
{
    if (node->root)
        add_name(into, view, node);
    else
        buffer_add_number(into, "0x", node->address, 16);
    if (offset)
        buffer_format(into, "%s+%" PRId64, node->root ? " " : "", offset);
    if (node->root)
        return;
    buffer_format(into, " (%s)%s", size_text(node->size).text, node->type ? " " : "");
    if (node->type)
        add_name(into, view, node);
}

static void begin_row(struct buffer *into, int64_t bytes, int64_t objects)
{
    buffer_format(into, "  %8s %8" PRId64 "  ", size_text(bytes).text, objects);
}

static void add_rest(struct buffer *into, int column, int64_t count, size_t shown)
{
    if (count > (int64_t)shown)
        buffer_format(into, "%*s... and %" PRId64 " more\n", column, "", count - (int64_t)shown);
}

static void add_classes(struct buffer *into, const struct view *view,
                        const struct heap_totals *totals)
{
    for (size_t i = 0; i < MIN(totals->classes.count, TOTALS_SHOWN); i++) {
        const struct heap_class *at = &totals->classes.all[i];
        begin_row(into, at->bytes, at->objects);
        if (at->type)
            add_name(into, view, &(struct heap_node){.type = at->type});
        else
            buffer_format(into, "of %" PRId64 " bytes", at->size);
        buffer_add(into, "\n");
    }
}

/* From the node back to its root, as a stack runs from a function back to main. */
static void add_path(struct buffer *into, const struct view *view, struct heap_pointers path,
                     size_t column)
{
    for (size_t i = path.count; i-- > 0;) {
        const struct heap_pointer *at = &path.all[i];
        buffer_pad(into, column);
        text_add_styled(into, view, STYLE_FAINT, at->omitted ? "... " : "held by ");
        if (at->omitted)
            buffer_add(into, heap_words_count(at->omitted, "more object").text);
        else
            add_node(into, view, &at->from, at->offset);
        buffer_add(into, "\n");
    }
}

static void add_cycle(struct buffer *into, const struct heap_retainer *leak)
{
    for (size_t i = 0; i < leak->cycle.count; i++) {
        const struct heap_pointer *at = &leak->cycle.all[i];
        buffer_pad(into, DETAIL_COLUMN);
        if (i == CYCLE_POINTERS_SHOWN) {
            buffer_format(into, "... in a cycle of %s\n",
                          heap_words_count(leak->cycle_members, "object").text);
            return;
        }
        buffer_format(into, "0x%" PRIx64 "+%" PRId64 " -> 0x%" PRIx64 "\n", at->from.address,
                      at->offset, at->to);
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
        begin_row(into, at->bytes, at->objects);
        add_node(into, view, &at->node, 0);
        buffer_add(into, "\n");
        add_path(into, view, at->path, DETAIL_COLUMN);
        add_cycle(into, at);
    }
}

static void add_leaks(struct buffer *into, const struct view *view, const char *title,
                      struct heap_retainers biggest, int64_t count)
{
    size_t shown = MIN(biggest.count, LEAKS_SHOWN);
    add_retainers(into, view, title, "was lost with them", biggest.all, shown);
    if (shown)
        add_rest(into, NAME_COLUMN, count, shown);
}

static void add_unreachable(struct buffer *into, const struct view *view,
                            const struct heap_unreachable *unreachable)
{
    text_print(into, view, STYLE_STRONG, "\nUnreachable: ");
    if (!unreachable || !unreachable->totals.objects) {
        buffer_add(into,
                   unreachable ? "nothing\n" : "unknown, as the heap was read only in part\n");
        return;
    }
    buffer_format(into, "%s\n",
                  heap_words_amount(unreachable->totals.objects, unreachable->totals.bytes).text);
    add_classes(into, view, &unreachable->totals);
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
        add_path(into, view, object->path, 2);
        buffer_format(into, "It keeps alive %s, itself included.\n",
                      heap_words_amount(object->objects, object->bytes).text);
    } else if (view->report->heap_summary->is_partial) {
        buffer_add(into, "\nNo root leads to it in the part of the heap that was read.\n");
    } else {
        buffer_add(into, "\nIt is unreachable: no root leads to it.\n");
    }
    if (holders->dominator) {
        buffer_add(into, "Every path to it goes through ");
        add_node(into, view, holders->dominator, 0);
        buffer_add(into, ".\n");
    }

    text_print(into, view, STYLE_STRONG, "\nPointers to it: ");
    buffer_format(into, "%" PRId64 "\n", holders->pointer_count);
    for (size_t i = 0; i < holders->pointers.count; i++) {
        buffer_add(into, "  ");
        add_node(into, view, &holders->pointers.all[i].from, holders->pointers.all[i].offset);
        buffer_add(into, "\n");
    }
    add_rest(into, 2, holders->pointer_count, holders->pointers.count);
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
    text_print(into, view, STYLE_PLAIN, "%s%s in use, %s free (%s, %s)\n",
               summary->is_partial ? "at least " : "",
               heap_words_amount(summary->totals.objects, summary->totals.bytes).text,
               size_text(summary->free_bytes).text,
               summary->allocator ? summary->allocator : "unknown allocator",
               heap_words_count(summary->arenas, "arena").text);
}

void text_heap_add(struct buffer *into, const struct view *view)
{
    const struct heap_summary *summary = view->report->heap_summary;
    add_overview(into, view, summary);
    for (size_t i = 0; i < summary->dangling.count; i++)
        add_dangling(into, view, &summary->dangling.all[i]);
    if (summary->holders) {
        add_holders(into, view, summary->holders);
        return;
    }
    if (summary->totals.classes.count) {
        text_print(into, view, STYLE_STRONG, "\n     Bytes  Objects  Type, or else size\n");
        add_classes(into, view, &summary->totals);
    }
    add_retainers(into, view, "Biggest retainers", "only they keep alive", summary->retainers.all,
                  heap_words_retainer_count(&summary->retainers, RETAINERS_SHOWN));
    add_unreachable(into, view, summary->unreachable);
}
