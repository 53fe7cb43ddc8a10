#include "backtracer/output/text/heap/site_words.h"

#include <string.h>

#include "backtracer/output/text/cells.h"
#include "backtracer/output/text/heap/heap_words.h"
#include "backtracer/output/text/style.h"
#include "backtracer/report/heap/allocation_site.h"

enum {
    FUNCTION_ROOM_MIN = 24,
    POSITION_ROOM = 40, /* most rows have the same directories */
    CALLER_ROOM = 32,
    CALLERS_SHOWN = 4,
};

/* NULL if the stack says nothing. */
static const struct frame *site_frame(const struct stack *stack)
{
    const struct frame *frame =
        stack && stack->count ? &stack->frames[allocation_site_in(stack).call] : NULL;
    return frame && !frame->is_gap ? frame : NULL;
}

static const char *function_of(const struct frame *frame)
{
    return frame_call(frame)->is_name_guessed ? NULL : frame_call(frame)->function;
}

static void add_address(struct buffer *into, const struct view *view, const struct site *site)
{
    if (site->image) {
        text_add(into, view, basename(site->image->path));
        buffer_add_number(into, "+0x", site->offset, 16);
    } else {
        text_add_judged(into, view, &site->verdict, site->address);
    }
}

static void add_function(struct buffer *into, const struct view *view, const struct frame *frame,
                         size_t room)
{
    if (function_of(frame))
        heap_words_add_name(into, view, function_of(frame), room);
    else
        add_address(into, view, frame->site);
}

static void add_position(struct buffer *into, const struct view *view, const struct frame *frame,
                         size_t room)
{
    if (frame_call(frame)->file) {
        CLEANUP(text_cells_deinit) struct text_cells cells;
        text_cells_init(&cells, view);
        text_cells_add_position(into, &cells, &(struct outline_row){.call = *frame_call(frame)},
                                room);
        return;
    }
    text_set_style(into, view, STYLE_FAINT);
    buffer_add(into, "in ");
    add_address(into, view, frame->site);
    text_set_style(into, view, STYLE_PLAIN);
}

void site_words_add_function(struct buffer *into, const struct view *view,
                             const struct stack *stack, size_t room)
{
    const struct frame *frame = site_frame(stack);
    if (!frame) {
        text_add_styled(into, view, STYLE_FAINT, "a call that was not recorded");
        return;
    }
    text_set_style(into, view, STYLE_FUNCTION);
    add_function(into, view, frame, room);
    text_set_style(into, view, STYLE_PLAIN);
}

/* The path gives way before the name does. */
void site_words_add_place(struct buffer *into, const struct view *view, const struct stack *stack,
                          size_t room)
{
    const struct frame *frame = site_frame(stack);
    if (!frame || (!function_of(frame) && !frame_call(frame)->file)) {
        site_words_add_function(into, view, stack, room);
        return;
    }
    AUTO_BUFFER struct buffer shortest = {0}, name = {0};
    add_position(&shortest, view, frame, 0);
    size_t left = less_or_zero(room, text_width(buffer_text(&shortest)) + 1);
    site_words_add_function(&name, view, stack, MAX(left, FUNCTION_ROOM_MIN));
    buffer_format(into, "%s ", buffer_text(&name));
    left = less_or_zero(room, text_width(buffer_text(&name)) + 1);
    add_position(into, view, frame, MIN(left, POSITION_ROOM));
}

static bool add_if_fitting(struct buffer *line, const struct view *view, const char *words,
                           const struct frame *frame, size_t room)
{
    size_t start = line->length;
    buffer_add(line, words);
    add_function(line, view, frame, CALLER_ROOM);
    if (text_width(buffer_text(line)) <= room)
        return true;
    buffer_truncate(line, start);
    return false;
}

static bool is_news(const struct frame *frame, const struct frame *callee)
{
    const char *name = function_of(frame), *last = function_of(callee);
    return !frame->is_gap && frame_owner(frame) == frame_owner(callee) &&
           (name && last ? strcmp(name, last) != 0 && strcmp(name, "_start") != 0
                         : frame->site->address != callee->site->address);
}

void site_words_add_callers(struct buffer *into, const struct view *view, const struct stack *stack,
                            size_t column)
{
    const struct frame *callee = site_frame(stack);
    if (!callee)
        return;
    struct allocation_site site = allocation_site_in(stack);
    size_t room = less_or_zero(text_room(view), column);
    AUTO_BUFFER struct buffer line = {0};
    if (site.first != site.call)
        add_if_fitting(&line, view, "through ", &stack->frames[site.first], room);
    const char *words = line.length ? ", called by " : "called by ";
    for (size_t i = site.call + 1, shown = 0; i < stack->count && shown < CALLERS_SHOWN; i++) {
        const struct frame *frame = &stack->frames[i];
        if (!is_news(frame, callee))
            continue;
        if (!add_if_fitting(&line, view, words, frame, room))
            break;
        words = " < ";
        callee = frame;
        shown++;
    }
    if (!line.length)
        return;
    buffer_pad(into, column);
    text_set_style(into, view, STYLE_FAINT);
    buffer_add(into, buffer_text(&line));
    text_set_style(into, view, STYLE_PLAIN);
    buffer_add(into, "\n");
}

bool site_words_are_same(const struct stack *one, const struct stack *other)
{
    const struct frame *first = site_frame(one), *second = site_frame(other);
    if (!first || !second)
        return first == second;
    const struct source_call *call = frame_call(first), *other_call = frame_call(second);
    if (!call->file || !other_call->file)
        return first->site->address == second->site->address;
    return call->line == other_call->line && call->column == other_call->column &&
           strcmp(call->file, other_call->file) == 0;
}
