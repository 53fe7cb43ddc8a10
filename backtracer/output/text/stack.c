#include "backtracer/output/text/stack.h"

#include <stdio.h>
#include <string.h>

#include "backtracer/output/text/source.h"
#include "backtracer/output/text/style.h"
#include "backtracer/output/text/variables.h"

enum {
    GAP = 2,
    MARGIN = 2,
    /* One long name or path should not push every other line's columns out. */
    ALIGNED_NAME_MAX = 56,
    ALIGNED_POSITION_MAX = 72,
    FRAMES_WITH_SOURCE = 3,
    SOURCE_CONTEXT_LINES = 2,
};

struct table {
    const struct view *view;
    struct text_cells *cells;
    size_t room;
    size_t generation; /* of the cells, before any row had its own */
    size_t name_column;
    size_t position_column;
    size_t address_column;
    size_t address_width;
};

static bool has_address_column(const struct table *table, const struct outline_row *row)
{
    return table->view->options.preset == PRESET_FULL && row->call.file && !row->inlined &&
           !row->site->script;
}

static void widen(size_t *width, struct text_cell cell, size_t most)
{
    if (cell.width <= most)
        *width = MAX(*width, cell.width);
}

static void lay_out(struct table *table, struct outline *outline)
{
    const struct view *view = table->view;
    size_t room = table->room;
    size_t last_number = 0, name_width = 0, position_width = 0;
    for (struct outline_row *row = outline->rows; row < outline->rows + outline->count; row++) {
        if (row->kind != ROW_FRAME)
            continue;
        last_number = row->number;
        const struct frame_cells *cells = row->cells = text_cells_for(table->cells, row);
        widen(&name_width, cells->name, view->width ? room * 2 / 5 : ALIGNED_NAME_MAX);
        widen(&position_width, cells->position, view->width ? SIZE_MAX : ALIGNED_POSITION_MAX);
        if (has_address_column(table, row))
            widen(&table->address_width, cells->address, room / 3);
    }
    table->name_column = MARGIN + (size_t)snprintf(NULL, 0, "#%zu", last_number) + GAP;
    table->position_column = table->name_column + name_width + GAP;
    table->address_column =
        MIN(table->position_column + (position_width ? position_width + GAP : 0),
            room - table->address_width);
}

struct pen {
    struct buffer *into;
    size_t column;
};

/* Moves to a column, or just past the text that has overrun it. */
static void move_to(struct pen *pen, size_t column)
{
    size_t spaces = MAX(less_or_zero(column, pen->column), GAP);
    buffer_pad(pen->into, spaces);
    pen->column += spaces;
}

static void add_cell(struct pen *pen, struct text_cell cell)
{
    buffer_append(pen->into, cell.text, cell.length);
    pen->column += cell.width;
}

/* All that follows the name. False if that overran the terminal. */
static bool add_place(struct pen pen, const struct table *table, const struct outline_row *row,
                      const struct frame_cells *cells, size_t column)
{
    bool has_address = has_address_column(table, row);
    if (row->call.file) {
        move_to(&pen, column);
        size_t reserved = has_address ? table->address_width + GAP : 0;
        size_t room = less_or_zero(table->room, pen.column + reserved);
        if (cells->position.width <= room) {
            add_cell(&pen, cells->position);
        } else {
            text_cells_add_position(pen.into, table->cells, row, room);
            pen.column = text_column(pen.into);
        }
    } else if (!row->inlined && !row->site->script) {
        move_to(&pen, column);
        text_add_styled(pen.into, table->view, STYLE_FAINT, row->site->image ? "in " : "at ");
        pen.column += strlen("in ");
        add_cell(&pen, cells->address);
    }
    if (has_address) {
        move_to(&pen, table->address_column);
        add_cell(&pen, cells->address);
    }
    return pen.column <= table->room;
}

static void add_frame(struct buffer *into, const struct table *table, const struct outline_row *row,
                      bool is_marked)
{
    const struct view *view = table->view;
    if (is_marked)
        text_add_styled(into, view, STYLE_ALARM, "> ");
    else
        buffer_pad(into, MARGIN);
    text_set_style(into, view, STYLE_FAINT);
    size_t number_start = into->length;
    buffer_add_number(into, "#", row->number, 10);
    struct pen pen = {into, MARGIN + into->length - number_start};
    text_set_style(into, view, STYLE_PLAIN);
    move_to(&pen, table->name_column);
    const struct frame_cells *cells = table->cells->generation == table->generation
                                          ? row->cells
                                          : text_cells_for(table->cells, row);
    add_cell(&pen, cells->name);
    size_t name_end = into->length;
    if (!add_place(pen, table, row, cells, table->position_column)) {
        buffer_truncate(into, name_end);
        buffer_add(into, "\n");
        add_place((struct pen){into}, table, row, cells, table->name_column + GAP);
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
    else if (row->kind == ROW_EVALUATOR)
        buffer_format(into, "%zu interpreter frames", row->count);
    else if (row->kind == ROW_START_UP)
        buffer_format(into, "%zu start-up frames", row->count);
    else if (row->period == 1)
        buffer_format(into, "#%zu repeats %zu more times", row->number - 1, row->count);
    else
        buffer_format(into, "#%zu to #%zu repeat %zu more times", row->number - row->period,
                      row->number - 1, row->count / row->period);
    text_set_style(into, view, STYLE_PLAIN);
    text_cells_add_guess(into, view, row->trust);
    buffer_add(into, "\n");
}

static bool have_one_position(const struct outline_row *one, const struct outline_row *other)
{
    return one->call.file && one->call.line == other->call.line &&
           one->call.column == other->call.column && strcmp(one->call.file, other->call.file) == 0;
}

void text_stack_render(struct text_cells *cells, const struct stack *stack, bool in_focus,
                       struct buffer *into)
{
    const struct view *view = cells->view;
    CLEANUP(outline_deinit) struct outline outline;
    outline_init(&outline, view, stack);
    if (!outline.count) {
        buffer_add(into, "  (no stack)\n");
        return;
    }
    struct table table = {view, cells, view->width ? text_room(view) : SIZE_MAX, cells->generation};
    lay_out(&table, &outline);

    size_t own = outline_first_own(&outline);
    bool has_source = in_focus && view->options.source == SOURCE_YES;
    size_t sources_left = has_source ? FRAMES_WITH_SOURCE : 0;
    bool is_apart = false, is_past_script = false;
    for (size_t i = 0; i < outline.count; i++) {
        const struct outline_row *row = &outline.rows[i];
        if (row->kind != ROW_FRAME) {
            add_fold(into, view, row);
            continue;
        }
        if (row->site->is_unpaired && !is_apart)
            text_print(into, view, STYLE_DOUBT,
                       "  Script frames, whose place among those above is unknown:\n");
        is_apart = row->site->is_unpaired;
        /* The line that called native code is shown, however much of that has source. */
        if (row->site->script && !row->is_runtime && row->call.line && !is_past_script) {
            sources_left = MAX(sources_left, (size_t)has_source);
            is_past_script = true;
        }
        if (row->follows_gap)
            text_print(into, view, STYLE_DOUBT, "  ... frames are missing here\n");
        add_frame(into, &table, row, in_focus && row->is_culprit && i > 0);
        text_variables_add(into, view, row->variables, table.name_column + GAP);
        if (!sources_left || row->is_runtime || !row->call.file ||
            (i > own && have_one_position(row - 1, row)))
            continue;
        struct source_excerpt excerpt = {&row->call, row->site->image, table.name_column,
                                         i == own ? SOURCE_CONTEXT_LINES : 0,
                                         row->site->script != SCRIPT_NONE};
        sources_left = text_source_render(view, &excerpt, into) ? sources_left - 1 : 0;
    }
}
