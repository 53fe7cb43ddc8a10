#include "backtracer/output/text/heap.h"

#include <inttypes.h>

#include "backtracer/output/heap_words.h"
#include "backtracer/output/text/style.h"

enum {
    NAME_COLUMN = 21,
    DETAIL_COLUMN = NAME_COLUMN + 2,
    ADDRESS_AND_SIZE_WIDTH = 26,
    NAME_ROOM_MIN = 32,
    TOTALS_SHOWN = 8,
    RETAINERS_SHOWN = 8,
    ISLANDS_SHOWN = 5,
    CYCLE_POINTERS_SHOWN = 6,
};

static bool add_name(struct buffer *into, const struct view *view, struct json *node)
{
    bool is_root = json_string_of(node, "root");
    if (!is_root && !json_string_of(node, "type"))
        return false;
    size_t room = less_or_zero(text_room(view), DETAIL_COLUMN + ADDRESS_AND_SIZE_WIDTH);
    text_set_style(into, view, is_root ? STYLE_PATH : STYLE_FUNCTION);
    heap_words_add_name(into, view, node, MAX(room, NAME_ROOM_MIN));
    text_set_style(into, view, STYLE_PLAIN);
    return true;
}

/* "orders", or "0x5010 (48 B) Order". With `offset`, it is a place in that node. */
static void add_node(struct buffer *into, const struct view *view, struct json *node)
{
    AUTO_BUFFER struct buffer name = {0};
    bool has_name = add_name(&name, view, node);
    bool is_root = json_string_of(node, "root");
    if (is_root)
        buffer_add(into, buffer_text(&name));
    else
        buffer_add_number(into, "0x", json_address_of(node, "address"), 16);
    if (json_integer_of(node, "offset"))
        buffer_format(into, "%s+%" PRId64, is_root ? " " : "", json_integer_of(node, "offset"));
    if (!is_root)
        buffer_format(into, " (%s)%s%s", heap_words_size(node, "size").text, has_name ? " " : "",
                      buffer_text(&name));
}

static void add_heading(struct buffer *into, const struct view *view, const char *title)
{
    buffer_add(into, "\n");
    text_add_styled(into, view, STYLE_STRONG, title);
}

static void begin_row(struct buffer *into, struct json *row, const char *bytes, const char *objects)
{
    buffer_format(into, "  %8s %8" PRId64 "  ", heap_words_size(row, bytes).text,
                  json_integer_of(row, objects));
}

static void begin_detail(struct buffer *into, const struct view *view, size_t column,
                         const char *words)
{
    buffer_pad(into, column);
    text_add_styled(into, view, STYLE_FAINT, words);
}

static void add_rest(struct buffer *into, size_t column, int64_t count, struct heap_list shown)
{
    if (count <= shown.end - shown.begin)
        return;
    buffer_pad(into, column);
    buffer_format(into, "... and %" PRId64 " more\n", count - (shown.end - shown.begin));
}

static void add_totals(struct buffer *into, const struct view *view, struct json *owner)
{
    struct heap_list totals = heap_words_list(owner, "totals", TOTALS_SHOWN);
    for (struct json **at = totals.begin; at != totals.end; at++) {
        begin_row(into, *at, "bytes", "objects");
        if (!add_name(into, view, *at))
            buffer_format(into, "of %" PRId64 " bytes", json_integer_of(*at, "size"));
        buffer_add(into, "\n");
    }
}

/* From the node back to its root, as a stack runs from a function back to main. */
static void add_path(struct buffer *into, const struct view *view, struct json *node, size_t column)
{
    struct heap_list path = heap_words_list(node, "path", HEAP_LIST_MAX);
    for (struct json **at = path.end; at != path.begin;) {
        int64_t omitted = json_integer_of(*--at, "omitted");
        begin_detail(into, view, column, omitted ? "... " : "held by ");
        if (omitted)
            heap_words_add_count(into, omitted, "more object");
        else
            add_node(into, view, *at);
        buffer_add(into, "\n");
    }
}

static void add_retaining_row(struct buffer *into, const struct view *view, struct json *node)
{
    begin_row(into, node, "retained_bytes", "retained_objects");
    add_node(into, view, node);
    buffer_add(into, "\n");
}

static void add_retainers(struct buffer *into, const struct view *view, struct json *summary)
{
    struct heap_list retainers = heap_words_retainers(summary, RETAINERS_SHOWN);
    if (!retainers.begin)
        return;
    add_heading(into, view, "Biggest retainers");
    buffer_add(into, ", with all that only they keep alive\n");
    for (struct json **at = retainers.begin; at != retainers.end; at++) {
        add_retaining_row(into, view, *at);
        add_path(into, view, *at, DETAIL_COLUMN);
    }
}

static void add_cycle_pointers(struct buffer *into, struct json *cycle)
{
    struct heap_list pointers = heap_words_list(cycle, "pointers", HEAP_LIST_MAX);
    for (struct json **at = pointers.begin; at != pointers.end; at++) {
        buffer_pad(into, DETAIL_COLUMN);
        if (at - pointers.begin == CYCLE_POINTERS_SHOWN) {
            buffer_add(into, "... in a cycle of ");
            heap_words_add_count(into, json_integer_of(cycle, "members"), "object");
            buffer_add(into, "\n");
            return;
        }
        buffer_format(into, "0x%" PRIx64 "+%" PRId64 " -> 0x%" PRIx64 "\n",
                      json_address_of(*at, "address"), json_integer_of(*at, "offset"),
                      json_address_of(*at, "to"));
    }
}

static void add_islands(struct buffer *into, const struct view *view, const char *title,
                        struct heap_list islands, int64_t count)
{
    if (!islands.begin)
        return;
    add_heading(into, view, title);
    buffer_add(into, ", with all that was lost with them\n");
    for (struct json **at = islands.begin; at != islands.end; at++) {
        add_retaining_row(into, view, *at);
        add_cycle_pointers(into, *at);
    }
    add_rest(into, NAME_COLUMN, count, islands);
}

static void add_unreachable(struct buffer *into, const struct view *view, struct json *unreachable)
{
    add_heading(into, view, "Unreachable: ");
    if (!json_integer_of(unreachable, "objects")) {
        buffer_add(into,
                   unreachable ? "nothing\n" : "unknown, as the heap was read only in part\n");
        return;
    }
    heap_words_add_count(into, json_integer_of(unreachable, "objects"), "object");
    buffer_format(into, ", %s\n", heap_words_size(unreachable, "bytes").text);
    add_totals(into, view, unreachable);
    add_islands(into, view, "Objects that nothing points to",
                heap_words_list(unreachable, "lost", ISLANDS_SHOWN),
                json_integer_of(unreachable, "lost_count"));
    add_islands(into, view, "Cycles that nothing else holds",
                heap_words_list(unreachable, "cycles", ISLANDS_SHOWN),
                json_integer_of(unreachable, "cycle_count"));
}

static void add_holders(struct buffer *into, const struct view *view, struct json *object)
{
    add_heading(into, view, "Object ");
    add_node(into, view, object);
    if (heap_words_list(object, "path", 1).begin) {
        buffer_add(into, "\n");
        add_path(into, view, object, 2);
        buffer_add(into, "It keeps alive ");
        heap_words_add_retained(into, object);
        buffer_add(into, ", itself included.\n");
    } else if (json_flag_of((void *)view->report->heap_summary, "partial")) {
        buffer_add(into, "\nNo root leads to it in the part of the heap that was read.\n");
    } else {
        buffer_add(into, "\nIt is unreachable: no root leads to it.\n");
    }
    struct json *dominator = json_member(object, "dominator", JSON_IS_OBJECT);
    if (dominator) {
        buffer_add(into, "Every path to it goes through ");
        add_node(into, view, dominator);
        buffer_add(into, ".\n");
    }

    struct heap_list pointers = heap_words_list(object, "pointers", HEAP_LIST_MAX);
    add_heading(into, view, "Pointers to it: ");
    buffer_format(into, "%" PRId64 "\n", json_integer_of(object, "pointer_count"));
    for (struct json **at = pointers.begin; at != pointers.end; at++) {
        buffer_add(into, "  ");
        add_node(into, view, *at);
        buffer_add(into, "\n");
    }
    add_rest(into, 2, json_integer_of(object, "pointer_count"), pointers);
}

static void add_dangling(struct buffer *into, const struct view *view, struct json *summary)
{
    struct heap_list registers = heap_words_list(summary, "dangling", HEAP_LIST_MAX);
    for (struct json **at = registers.begin; at != registers.end; at++) {
        const char *name = json_string_of(*at, "register");
        int64_t offset = json_integer_of(*at, "offset");
        text_add_styled(into, view, STYLE_ALARM, "Likely use after free: ");
        text_add(into, view, name ? name : "a register");
        buffer_add(into, offset ? " points " : " points to");
        if (offset) {
            heap_words_add_count(into, offset, "byte");
            buffer_add(into, " into");
        }
        buffer_format(into, " a freed block of %s at 0x%" PRIx64 "\n",
                      heap_words_size(*at, "size").text, json_address_of(*at, "address"));
    }
}

static void add_overview(struct buffer *into, const struct view *view, struct json *summary)
{
    const char *allocator = json_string_of(summary, "allocator");
    text_add_styled(into, view, STYLE_STRONG, "Heap: ");
    buffer_add(into, json_flag_of(summary, "partial") ? "at least " : "");
    heap_words_add_count(into, json_integer_of(summary, "objects"), "object");
    buffer_format(into, ", %s in use, %s free (", heap_words_size(summary, "bytes").text,
                  heap_words_size(summary, "free_bytes").text);
    text_add(into, view, allocator ? allocator : "unknown allocator");
    buffer_add(into, ", ");
    heap_words_add_count(into, json_integer_of(summary, "arenas"), "arena");
    buffer_add(into, ")\n");
}

void text_heap_add(struct buffer *into, const struct view *view)
{
    struct json *summary = (void *)(void *)view->report->heap_summary;
    add_overview(into, view, summary);
    add_dangling(into, view, summary);
    struct json *holders = json_member(summary, "holders", JSON_IS_OBJECT);
    if (holders) {
        add_holders(into, view, holders);
        return;
    }
    if (heap_words_list(summary, "totals", 1).begin) {
        add_heading(into, view, "     Bytes  Objects  Type, or else size");
        buffer_add(into, "\n");
        add_totals(into, view, summary);
    }
    add_retainers(into, view, summary);
    add_unreachable(into, view, json_member(summary, "unreachable", JSON_IS_OBJECT));
}
