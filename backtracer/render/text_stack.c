#include "backtracer/render/text_stack.h"

#include <stdio.h>
#include <string.h>

#include "backtracer/render/escape.h"

/* One long name should not push every other line's columns out. */
enum {
    ALIGNED_WIDTH_MAX = 48,
    COLUMN_GAP = 2
};

typedef void column_writer(struct buffer *into, const struct shown_frame *shown);

static void add_number(struct buffer *into, const struct shown_frame *shown)
{
    buffer_add_number(into, "  #", shown->number, 10);
}

static void add_function(struct buffer *into, const struct shown_frame *shown)
{
    if (shown->frame->site->is_signal_return)
        buffer_add(into, "<signal handler called>");
    else
        escape_for_terminal(into, shown->call->function ? shown->call->function : "??");
    if (shown->inlined)
        buffer_add(into, " [inlined]");
    else if (shown->frame->trust == TRUST_FRAME_POINTER)
        buffer_add(into, " [guess: frame pointer]");
    else if (shown->frame->trust == TRUST_SCAN)
        buffer_add(into, " [guess: stack scan]");
}

static void add_position(struct buffer *into, const struct shown_frame *shown)
{
    const struct source_call *call = shown->call;
    if (!call->file)
        return;
    buffer_add(into, "at ");
    escape_for_terminal(into, call->file);
    if (call->line)
        buffer_add_number(into, ":", call->line, 10);
    if (call->line && call->column)
        buffer_add_number(into, ":", call->column, 10);
}

static void add_address(struct buffer *into, const struct shown_frame *shown)
{
    const struct site *site = shown->frame->site;
    if (shown->inlined)
        return;
    if (site->image) {
        escape_for_terminal(into, basename(site->image->path));
        buffer_add(into, "+");
    }
    buffer_add_number(into, "0x", site->image ? site->offset : site->address, 16);
}

static column_writer *const columns[] = {add_number, add_function, add_position, add_address};

static void measure(const struct view *view, const struct stack *stack, size_t *widths)
{
    AUTO_BUFFER struct buffer cell = {0};
    struct frame_walk walk;
    view_walk(view, stack, &walk);
    for (struct shown_frame shown; frame_walk_next(&walk, &shown);) {
        for (size_t i = 0; i < COUNT_OF(columns) && !shown.omitted; i++) {
            buffer_truncate(&cell, 0);
            columns[i](&cell, &shown);
            if (cell.length <= ALIGNED_WIDTH_MAX)
                widths[i] = MAX(widths[i], cell.length);
        }
    }
}

static void add_frame(struct buffer *into, const struct shown_frame *shown, const size_t *widths)
{
    size_t text_end = into->length;
    for (size_t i = 0; i < COUNT_OF(columns); i++) {
        size_t start = into->length;
        columns[i](into, shown);
        size_t length = into->length - start;
        if (length)
            text_end = into->length;
        if (length || widths[i])
            buffer_pad(into, MAX(widths[i], length) - length + COLUMN_GAP);
    }
    buffer_truncate(into, text_end);
    buffer_add(into, "\n");
}

void text_stack_render(const struct view *view, const struct stack *stack, struct buffer *into)
{
    size_t widths[COUNT_OF(columns)] = {0};
    measure(view, stack, widths);
    if (!stack->count)
        buffer_add(into, "  (no stack)\n");

    struct frame_walk walk;
    view_walk(view, stack, &walk);
    for (struct shown_frame shown; frame_walk_next(&walk, &shown);) {
        if (shown.omitted)
            buffer_format(into, "  ... %zu frames omitted ...\n", shown.omitted);
        else
            add_frame(into, &shown, widths);
    }
}
