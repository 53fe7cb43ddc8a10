#include "backtracer/output/text/cells.h"

#include <string.h>

#include "backtracer/output/text/shorten.h"
#include "backtracer/output/text/style.h"

enum {
    LOGGED_NAME_MAX = 100,
    REMEMBERED_MAX = 4096,
};

struct remembered {
    struct outline_row row;
    struct frame_cells cells;
};

void text_cells_init(struct text_cells *cells, const struct view *view)
{
    /* Someone at a terminal knows where they are; the reader of a log does not. */
    *cells = (struct text_cells){view, view->width ? getcwd(NULL, 0) : NULL};
}

static void forget_all(struct text_cells *cells)
{
    address_table_deinit(&cells->remembered);
    arena_deinit(&cells->arena);
    *cells =
        (struct text_cells){cells->view, cells->directory, .generation = cells->generation + 1};
}

void text_cells_deinit(struct text_cells *cells)
{
    forget_all(cells);
    free(cells->directory);
}

void text_cells_add_guess(struct buffer *into, const struct view *view, enum frame_trust trust)
{
    if (trust == TRUST_FRAME_POINTER)
        text_add_styled(into, view, STYLE_DOUBT, " [guess: frame pointer]");
    else if (trust == TRUST_SCAN)
        text_add_styled(into, view, STYLE_DOUBT, " [guess: stack scan]");
}

static void add_name(struct buffer *into, const struct view *view, const struct outline_row *row)
{
    const char *unnamed = row->site->script ? "<anonymous>" : "??";
    const char *function = row->call.function ? row->call.function : unnamed;
    AUTO_BUFFER struct buffer name = {0};
    shorten_name(&name, row->site->is_signal_return ? "<signal handler called>" : function,
                 view->width ? text_room(view) / 2 : LOGGED_NAME_MAX);
    text_add_styled(into, view, row->is_runtime ? STYLE_PLAIN : STYLE_FUNCTION, buffer_text(&name));
    if (row->site->script)
        text_print(into, view, STYLE_FAINT, " [%s]", script_language_names[row->site->script]);
    if (row->inlined)
        text_add_styled(into, view, STYLE_FAINT, " [inlined]");
    if (row->is_tail_call && !row->inlined)
        text_add_styled(into, view, STYLE_FAINT, " [tail call]");
    if (row->call.is_name_guessed)
        text_add_styled(into, view, STYLE_DOUBT, " [guess: nearest symbol]");
    if (row->site->sharers.count && !row->inlined) {
        const struct name_list *sharers = &row->site->sharers;
        AUTO_BUFFER struct buffer more = {0};
        if (sharers->count > 1)
            buffer_format(&more, " and %zu more", sharers->count - 1);
        buffer_truncate(&name, 0);
        shorten_name(&name, sharers->names[0], view->width ? text_room(view) / 3 : LOGGED_NAME_MAX);
        text_print(into, view, STYLE_DOUBT, " [code shared with %s%s]", buffer_text(&name),
                   buffer_text(&more));
    }
    /* A script's frame is read from its runtime's records, however the unwinder got there. */
    if (!row->site->script)
        text_cells_add_guess(into, view, row->trust);
}

static void add_address(struct buffer *into, const struct view *view, const struct site *site)
{
    text_set_style(into, view, STYLE_FAINT);
    if (site->image) {
        text_add(into, view, basename(site->image->path));
        buffer_add_number(into, "+0x", site->offset, 16);
    } else {
        text_add_judged(into, view, &site->verdict, site->address);
    }
    text_set_style(into, view, STYLE_PLAIN);
}

static const char *relative_to(const char *directory, const char *path)
{
    size_t length = directory ? strlen(directory) : 0;
    bool is_inside = length && strncmp(path, directory, length) == 0 && path[length] == '/';
    return is_inside ? path + length + 1 : path;
}

void text_cells_add_position(struct buffer *into, const struct text_cells *cells,
                             const struct outline_row *row, size_t room)
{
    const struct source_call *call = &row->call;
    AUTO_BUFFER struct buffer path = {0}, place = {0};
    shorten_path(&path, call->file);
    text_add(&place, cells->view, relative_to(cells->directory, buffer_text(&path)));
    if (call->line)
        buffer_add_number(&place, ":", call->line, 10);
    if (call->line && call->column)
        buffer_add_number(&place, ":", call->column, 10);

    const char *shown = buffer_text(&place);
    const char *cut = "";
    for (const char *slash; strlen("at ") + strlen(cut) + text_width(shown) > room && *shown &&
                            (slash = strchr(shown + 1, '/'));) {
        shown = slash;
        cut = "...";
    }
    text_set_style(into, cells->view, STYLE_FAINT);
    buffer_add(into, "at ");
    text_set_style(into, cells->view, row->is_runtime ? STYLE_FAINT : STYLE_PATH);
    buffer_add(into, cut);
    buffer_add(into, shown);
    text_set_style(into, cells->view, STYLE_PLAIN);
}

static bool look_alike(const struct outline_row *one, const struct outline_row *other)
{
    return one->site == other->site && one->call.function == other->call.function &&
           one->call.file == other->call.file && one->call.line == other->call.line &&
           one->call.column == other->call.column && one->inlined == other->inlined &&
           one->trust == other->trust && one->is_tail_call == other->is_tail_call &&
           one->is_runtime == other->is_runtime;
}

static struct text_cell take_cell(struct arena *arena, struct buffer *text)
{
    const char *kept = arena_string(arena, buffer_text(text));
    buffer_truncate(text, 0);
    return (struct text_cell){kept, strlen(kept), text_width(kept)};
}

static struct remembered *remember(struct text_cells *cells, const struct outline_row *row)
{
    struct remembered *made = arena_alloc(&cells->arena, sizeof *made);
    made->row = *row;
    AUTO_BUFFER struct buffer text = {0};
    add_name(&text, cells->view, row);
    made->cells.name = take_cell(&cells->arena, &text);
    if (row->call.file)
        text_cells_add_position(&text, cells, row, SIZE_MAX);
    made->cells.position = take_cell(&cells->arena, &text);
    add_address(&text, cells->view, row->site);
    made->cells.address = take_cell(&cells->arena, &text);
    return made;
}

const struct frame_cells *text_cells_for(struct text_cells *cells, const struct outline_row *row)
{
    uint64_t key = (uintptr_t)row->site ^ (uint64_t)(row->call.line + row->trust) << 32;
    struct remembered *found = address_table_get(&cells->remembered, key);
    if (found && look_alike(&found->row, row))
        return &found->cells;
    if (++cells->made_count > REMEMBERED_MAX)
        forget_all(cells);
    found = remember(cells, row);
    address_table_put(&cells->remembered, key, found);
    return &found->cells;
}

void text_cells_add_call(struct buffer *into, const struct text_cells *cells,
                         const struct frame *frame)
{
    const struct view *view = cells->view;
    const struct site *site = frame->site;
    struct outline_row row = {.site = site, .call = *frame_call(frame)};
    if (row.call.function) {
        add_name(into, view, &row);
        buffer_add(into, row.call.file ? " " : " in ");
    }
    if (row.call.file)
        text_cells_add_position(into, cells, &row, view->width ? text_room(view) / 2 : SIZE_MAX);
    else
        add_address(into, view, site);
}
