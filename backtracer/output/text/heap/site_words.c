#include "backtracer/output/text/heap/site_words.h"

#include <string.h>

#include "backtracer/base/alloc.h"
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

struct caller_line {
    const struct view *view;
    size_t room;
    struct buffer text;
};

static bool add_if_fitting(struct caller_line *line, const char *before, const struct frame *frame,
                           const char *after)
{
    size_t start = line->text.length;
    buffer_add(&line->text, before);
    add_function(&line->text, line->view, frame, CALLER_ROOM);
    buffer_add(&line->text, after);
    if (text_width(buffer_text(&line->text)) <= line->room)
        return true;
    buffer_truncate(&line->text, start);
    return false;
}

static const char *opening(const struct caller_line *line)
{
    return line->text.length ? ", called by " : "called by ";
}

static bool are_in_one_function(const struct frame *one, const struct frame *other)
{
    const char *name = function_of(one), *other_name = function_of(other);
    return name && other_name ? strcmp(name, other_name) == 0
                              : one->site->address == other->site->address;
}

/* "called by a < b", from `start` on, without recursion and the runtime's frames. */
static void add_chain(struct caller_line *line, const struct frame *callee,
                      const struct stack *stack, size_t start)
{
    for (size_t i = start, shown = 0; i < stack->count && shown < CALLERS_SHOWN; i++) {
        const struct frame *frame = &stack->frames[i];
        if (frame->is_gap || frame_owner(frame) != frame_owner(callee) ||
            are_in_one_function(frame, callee))
            continue;
        if (function_of(frame) && strcmp(function_of(frame), "_start") == 0)
            return;
        if (!add_if_fitting(line, shown++ ? " < " : opening(line), frame, ""))
            return;
        callee = frame;
    }
}

static const struct frame *caller_frame(const struct heap_site *caller)
{
    const struct stack *stack = caller->allocated_at;
    return stack && stack->count && !stack->frames->is_gap ? stack->frames : NULL;
}

/* "called by a (2 MiB), b (9 KiB)". The calls in one function count as one. */
static void add_shares(struct caller_line *line, struct heap_site_list callers)
{
    for (size_t i = 0, shown = 0; i < callers.count; i++) {
        const struct frame *frame = caller_frame(&callers.all[i]);
        uint64_t bytes = 0;
        for (size_t other = 0; frame && other < callers.count; other++) {
            const struct frame *same = caller_frame(&callers.all[other]);
            if (!same || !are_in_one_function(frame, same))
                continue;
            bytes += (uint64_t)callers.all[other].bytes;
            frame = other < i ? NULL : frame;
        }
        AUTO_FREE char *share = alloc_format(" (%s)", size_text((int64_t)bytes).text);
        if (frame && !add_if_fitting(line, shown++ ? ", " : opening(line), frame, share))
            return;
    }
}

void site_words_add_callers(struct buffer *into, const struct view *view,
                            const struct heap_site *site, size_t column)
{
    const struct stack *stack = site->allocated_at;
    const struct frame *callee = site_frame(stack);
    if (!callee)
        return;
    struct allocation_site found = allocation_site_in(stack);
    struct caller_line line = {view, less_or_zero(text_room(view), column)};
    if (found.first != found.call)
        add_if_fitting(&line, "through ", &stack->frames[found.first], "");
    const struct heap_site *only = site->callers.count == 1 ? site->callers.all : NULL;
    /* The callers of a site of several frames do not call its first. */
    if (!site->callers.count || stack->count > found.call + 1)
        add_chain(&line, callee, stack, found.call + 1);
    else if (only && only->objects == site->objects && only->allocated_at)
        add_chain(&line, callee, only->allocated_at, 0);
    else
        add_shares(&line, site->callers);
    if (line.text.length) {
        buffer_pad(into, column);
        text_set_style(into, view, STYLE_FAINT);
        buffer_add(into, buffer_text(&line.text));
        text_set_style(into, view, STYLE_PLAIN);
        buffer_add(into, "\n");
    }
    buffer_deinit(&line.text);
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
