#include "backtracer/render/text_stack.h"

#include <stdio.h>
#include <string.h>

#include "backtracer/render/outline.h"
#include "backtracer/render/shorten.h"
#include "backtracer/render/text_source.h"
#include "backtracer/render/text_style.h"

enum {
    GAP = 2,
    MARGIN = 2,
    /* One long name or path should not push every other line's columns out. */
    ALIGNED_NAME_MAX = 56,
    ALIGNED_POSITION_MAX = 72,
    LOGGED_NAME_MAX = 100,
    FRAMES_WITH_SOURCE = 3,
    SOURCE_CONTEXT_LINES = 2,
};

struct table {
    const struct view *view;
    const char *directory; /* paths are shown relative to it; may be NULL */
    size_t name_column;
    size_t position_column;
    size_t address_column;
    size_t address_width;
};

static void add_guess(struct buffer *into, const struct view *view, enum frame_trust trust)
{
    if (trust == TRUST_FRAME_POINTER)
        text_add_styled(into, view, STYLE_DOUBT, " [guess: frame pointer]");
    else if (trust == TRUST_SCAN)
        text_add_styled(into, view, STYLE_DOUBT, " [guess: stack scan]");
}

static void add_name(struct buffer *into, const struct view *view, const struct outline_row *row)
{
    const char *function = row->call.function ? row->call.function : "??";
    AUTO_BUFFER struct buffer name = {0};
    shorten_name(&name, row->site->is_signal_return ? "<signal handler called>" : function,
                 view->width ? text_room(view) / 2 : LOGGED_NAME_MAX);
    text_add_styled(into, view, row->is_runtime ? STYLE_PLAIN : STYLE_FUNCTION, buffer_text(&name));
    if (row->inlined)
        text_add_styled(into, view, STYLE_FAINT, " [inlined]");
    else
        add_guess(into, view, row->trust);
}

static void add_address(struct buffer *into, const struct view *view, const struct site *site)
{
    text_set_style(into, view, STYLE_FAINT);
    if (site->image) {
        text_add(into, view, basename(site->image->path));
        buffer_add(into, "+");
    }
    buffer_add_number(into, "0x", site->image ? site->offset : site->address, 16);
    text_set_style(into, view, STYLE_PLAIN);
}

static const char *relative_to(const char *directory, const char *path)
{
    size_t length = directory ? strlen(directory) : 0;
    bool is_inside = length && strncmp(path, directory, length) == 0 && path[length] == '/';
    return is_inside ? path + length + 1 : path;
}

/* Directories are dropped from the start of the path until it fits in `room`, or none is left. */
static void add_position(struct buffer *into, const struct table *table,
                         const struct outline_row *row, size_t room)
{
    const struct source_call *call = &row->call;
    AUTO_BUFFER struct buffer path = {0}, place = {0};
    shorten_path(&path, call->file);
    text_add(&place, table->view, relative_to(table->directory, buffer_text(&path)));
    if (call->line)
        buffer_add_number(&place, ":", call->line, 10);
    if (call->line && call->column)
        buffer_add_number(&place, ":", call->column, 10);

    const char *shown = buffer_text(&place);
    const char *cut = "";
    size_t width = strlen("at ") + text_width(shown);
    for (const char *slash;
         width + strlen(cut) > room && *shown && (slash = strchr(shown + 1, '/'));) {
        shown = slash;
        cut = "...";
        width = strlen("at ") + text_width(shown);
    }
    text_set_style(into, table->view, STYLE_FAINT);
    buffer_add(into, "at ");
    text_set_style(into, table->view, row->is_runtime ? STYLE_FAINT : STYLE_PATH);
    buffer_add(into, cut);
    buffer_add(into, shown);
    text_set_style(into, table->view, STYLE_PLAIN);
}

static bool has_address_column(const struct table *table, const struct outline_row *row)
{
    return table->view->options.preset == PRESET_FULL && row->call.file && !row->inlined;
}

static void widen(size_t *width, struct buffer *cell, size_t most)
{
    size_t cell_width = text_width(buffer_text(cell));
    if (cell_width <= most)
        *width = MAX(*width, cell_width);
    buffer_truncate(cell, 0);
}

static void lay_out(struct table *table, const struct outline *outline)
{
    const struct view *view = table->view;
    size_t room = view->width ? text_room(view) : SIZE_MAX;
    size_t last_number = 0, name_width = 0, position_width = 0;
    AUTO_BUFFER struct buffer cell = {0};
    for (const struct outline_row *row = outline->rows; row < outline->rows + outline->count;
         row++) {
        if (row->kind != ROW_FRAME)
            continue;
        last_number = row->number;
        add_name(&cell, view, row);
        widen(&name_width, &cell, view->width ? room * 2 / 5 : ALIGNED_NAME_MAX);
        if (row->call.file)
            add_position(&cell, table, row, SIZE_MAX);
        widen(&position_width, &cell, view->width ? SIZE_MAX : ALIGNED_POSITION_MAX);
        if (has_address_column(table, row))
            add_address(&cell, view, row->site);
        widen(&table->address_width, &cell, room / 3);
    }
    table->name_column = MARGIN + (size_t)snprintf(NULL, 0, "#%zu", last_number) + GAP;
    table->position_column = table->name_column + name_width + GAP;
    table->address_column =
        MIN(table->position_column + (position_width ? position_width + GAP : 0),
            room - table->address_width);
}

/* Moves to a column, or just past the text that has overrun it. */
static void move_to(struct buffer *into, size_t column)
{
    text_pad_to(into, MAX(column, text_column(into) + GAP));
}

/* All that follows the name. False if that overran the terminal. */
static bool add_place(struct buffer *into, const struct table *table, const struct outline_row *row,
                      size_t column)
{
    const struct view *view = table->view;
    size_t room = view->width ? text_room(view) : SIZE_MAX;
    bool has_address = has_address_column(table, row);
    if (row->call.file) {
        move_to(into, column);
        size_t reserved = has_address ? table->address_width + GAP : 0;
        add_position(into, table, row, less_or_zero(room, text_column(into) + reserved));
    } else if (!row->inlined) {
        move_to(into, column);
        text_add_styled(into, view, STYLE_FAINT, row->site->image ? "in " : "at ");
        add_address(into, view, row->site);
    }
    if (has_address) {
        move_to(into, table->address_column);
        add_address(into, view, row->site);
    }
    return !view->width || text_column(into) <= room;
}

static void add_frame(struct buffer *into, const struct table *table, const struct outline_row *row,
                      bool is_marked)
{
    const struct view *view = table->view;
    text_add_styled(into, view, is_marked ? STYLE_ALARM : STYLE_PLAIN, is_marked ? "> " : "  ");
    text_set_style(into, view, STYLE_FAINT);
    buffer_add_number(into, "#", row->number, 10);
    text_set_style(into, view, STYLE_PLAIN);
    text_pad_to(into, table->name_column);
    add_name(into, view, row);
    size_t name_end = into->length;
    if (!add_place(into, table, row, table->position_column)) {
        buffer_truncate(into, name_end);
        buffer_add(into, "\n");
        add_place(into, table, row, table->name_column + GAP);
    }
    buffer_add(into, "\n");
}

static void add_fold(struct buffer *into, const struct view *view, const struct outline_row *row)
{
    text_set_style(into, view, row->kind == ROW_REPEATS ? STYLE_DOUBT : STYLE_FAINT);
    buffer_add(into, "  ... ");
    if (row->kind == ROW_OMITTED)
        buffer_format(into, "%zu frame%s omitted", row->count, row->count == 1 ? "" : "s");
    else if (row->kind == ROW_ABORTING)
        buffer_format(into, "%zu runtime frames that end in the abort", row->count);
    else if (row->kind == ROW_RUNTIME)
        buffer_format(into, "%zu runtime frames", row->count);
    else if (row->kind == ROW_START_UP)
        buffer_format(into, "%zu start-up frames", row->count);
    else if (row->period == 1)
        buffer_format(into, "#%zu repeats %zu more times", row->number - 1, row->count);
    else
        buffer_format(into, "#%zu to #%zu repeat %zu more times", row->number - row->period,
                      row->number - 1, row->count / row->period);
    text_set_style(into, view, STYLE_PLAIN);
    add_guess(into, view, row->trust);
    buffer_add(into, "\n");
}

static bool have_one_position(const struct outline_row *one, const struct outline_row *other)
{
    return one->call.file && one->call.line == other->call.line &&
           one->call.column == other->call.column && strcmp(one->call.file, other->call.file) == 0;
}

/* Someone at a terminal knows where they are; the reader of a log does not. */
static char *known_directory(const struct view *view)
{
    return view->width ? getcwd(NULL, 0) : NULL;
}

void text_stack_render(const struct view *view, const struct stack *stack, bool in_focus,
                       struct buffer *into)
{
    CLEANUP(outline_deinit) struct outline outline;
    outline_init(&outline, view, stack);
    if (!outline.count) {
        buffer_add(into, "  (no stack)\n");
        return;
    }
    AUTO_FREE char *directory = known_directory(view);
    struct table table = {view, directory};
    lay_out(&table, &outline);

    size_t own = outline_first_own(&outline);
    size_t sources_left = in_focus && view->options.source == SOURCE_YES ? FRAMES_WITH_SOURCE : 0;
    for (size_t i = 0; i < outline.count; i++) {
        const struct outline_row *row = &outline.rows[i];
        if (row->kind != ROW_FRAME) {
            add_fold(into, view, row);
            continue;
        }
        add_frame(into, &table, row, in_focus && i == own && i > 0);
        if (!sources_left || row->is_runtime || !row->call.file ||
            (i > own && have_one_position(row - 1, row)))
            continue;
        struct source_excerpt excerpt = {&row->call, row->site->image, table.name_column,
                                         i == own ? SOURCE_CONTEXT_LINES : 0};
        sources_left = text_source_render(view, &excerpt, into) ? sources_left - 1 : 0;
    }
}

void text_call_render(const struct view *view, const struct shown_frame *shown, struct buffer *into)
{
    const struct site *site = shown->frame->site;
    struct outline_row row = {.site = site, .call = *shown->call};
    if (row.call.function) {
        add_name(into, view, &row);
        buffer_add(into, row.call.file ? " " : " in ");
    }
    AUTO_FREE char *directory = known_directory(view);
    if (row.call.file)
        add_position(into, &(struct table){view, directory}, &row,
                     view->width ? text_room(view) / 2 : SIZE_MAX);
    else
        add_address(into, view, site);
}
