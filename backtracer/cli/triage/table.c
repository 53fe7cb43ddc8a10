#include "backtracer/cli/triage/table.h"

#include <inttypes.h>
#include <sys/ioctl.h>

#include "backtracer/base/alloc.h"
#include "backtracer/cli/display.h"
#include "backtracer/output/text/shorten.h"
#include "backtracer/output/text/style.h"

enum {
    USUAL_HEIGHT = 24,
    OTHER_LINES = 8,      /* the totals, the heading, the advice and the shell's prompt */
    ONE_LINE_WIDTH = 150, /* in less, the cause and the culprit have a line of their own */
    ABBREVIATED = 8,      /* digits of a fingerprint */
    GUTTER = 2,
    LABEL_WIDTH = 14,
    PIPED_LABEL_WIDTH = 48,
    PIPED_PROBLEM_WIDTH = 400,
    CULPRIT_WIDTH_MIN = 30,
};

enum column {
    FINGERPRINT,
    COUNT,
    NEW,
    TREND,
    FIRST,
    LAST,
    HOSTS,
    SERVICE,
    RELEASES,
    COLUMN_COUNT
};

static const struct column_kind {
    const char *heading;
    enum text_style style;
    bool is_number;
    int expendable; /* where there is no room, the highest goes first */
} columns[] = {
    [FINGERPRINT] = {"BUG", STYLE_FAINT},
    [COUNT] = {"COUNT", STYLE_STRONG, true},
    [NEW] = {"", STYLE_ALARM},
    [TREND] = {"TREND", STYLE_DOUBT, false, 4},
    [FIRST] = {"FIRST", .expendable = 6},
    [LAST] = {"LAST", .expendable = 1},
    [HOSTS] = {"HOSTS", STYLE_PLAIN, true, 5},
    [SERVICE] = {"SERVICE", .expendable = 3},
    [RELEASES] = {"RELEASES", .expendable = 2},
};

struct table {
    struct ranking *ranking;
    struct view view;
    size_t row_count;
    bool has_two_lines;
    const char *(*cells)[COLUMN_COUNT]; /* escaped */
    size_t widths[COLUMN_COUNT];        /* 0 for one that is left out */
    struct buffer text;
    struct arena arena;
};

/* Made safe for a terminal, and cut to `room` columns. */
static const char *fit(struct table *table, const char *bytes, size_t room)
{
    AUTO_BUFFER struct buffer safe = {0};
    text_add(&safe, &table->view, bytes);
    const char *text = buffer_text(&safe);
    bool is_cut = text_width(text) > room;
    size_t length = 0;
    /* Marks that combine take no room, however many there are. */
    for (size_t width = is_cut; text[length] && length < 8 * room;) {
        char character[8] = {text[length]};
        for (size_t i = 1; i < 4 && (text[length + i] & 0xc0) == 0x80; i++)
            character[i] = text[length + i];
        if ((width += text_width(character)) > room)
            break;
        length += strlen(character);
    }
    return arena_format(&table->arena, "%.*s%s", (int)length, text, is_cut && room ? "…" : "");
}

/* As many as fit, and the number of the rest. */
static const char *list_cell(struct table *table, const struct label_list *list)
{
    size_t room = table->view.width ? LABEL_WIDTH : PIPED_LABEL_WIDTH;
    if (table->view.width >= 100)
        room += 6;
    const char *cell = list->count ? "" : "-";
    for (size_t i = 0; i < list->count; i++) {
        size_t rest = list->count - 1 - i;
        const char *more = rest ? arena_format(&table->arena, " +%zu", rest) : "";
        const char *label = fit(table, list->all[i].text, room - strlen(more));
        if (i && text_width(cell) + 1 + text_width(label) + strlen(more) > room)
            return arena_format(&table->arena, "%s +%zu", cell, rest + 1);
        cell = arena_format(&table->arena, "%s%s%s", cell, i ? "," : "", label);
    }
    return cell;
}

static const char *trend_cell(struct table *table, const struct ranked_bug *row)
{
    static const char *const bars[] = {"·", "▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"};
    size_t most = 1;
    for (size_t i = 0; i < TREND_STEPS; i++)
        most = MAX(most, row->trend[i]);
    AUTO_BUFFER struct buffer cell = {0};
    for (size_t i = 0; i < TREND_STEPS; i++)
        buffer_add(&cell, bars[howmany(row->trend[i] * (COUNT_OF(bars) - 1), most)]);
    return arena_string(&table->arena, cell.bytes);
}

/* Enough of it for `show` to tell it from every other bug in the same input. */
static const char *fingerprint_cell(struct table *table, const char *fingerprint)
{
    const struct census *census = table->ranking->census;
    size_t length = table->view.width ? ABBREVIATED : PIPED_LABEL_WIDTH;
    for (size_t i = 0; table->view.width && i < census->bug_count; i++) {
        const char *other = census->bugs[i]->fingerprint;
        while (other != fingerprint && length < 16 && strncmp(other, fingerprint, length) == 0)
            length++;
    }
    return fit(table, arena_substring(&table->arena, fingerprint, length), length);
}

static const char *time_cell(struct table *table, int64_t moment)
{
    struct moment_text spelled =
        table->view.width ? moment_age(moment, moment_now()) : moment_minute(moment);
    return arena_string(&table->arena, spelled.text);
}

static void fill_cells(struct table *table, const struct ranked_bug *row, const char **cells)
{
    cells[FINGERPRINT] = fingerprint_cell(table, row->bug->fingerprint);
    cells[COUNT] = arena_format(&table->arena, "%zu", row->count);
    cells[NEW] = row->is_new ? "NEW" : "";
    cells[TREND] = trend_cell(table, row);
    cells[FIRST] = time_cell(table, row->first_seen);
    cells[LAST] = time_cell(table, row->last_seen);
    cells[HOSTS] = arena_format(&table->arena, "%zu", row->hosts.count);
    cells[SERVICE] = list_cell(table, &row->services);
    cells[RELEASES] = list_cell(table, &row->releases);
    for (int i = 0; i < COLUMN_COUNT; i++) {
        size_t width = MAX(text_width(cells[i]), strlen(columns[i].heading));
        table->widths[i] = MAX(table->widths[i], width);
    }
}

static size_t columns_width(const struct table *table)
{
    size_t width = 0;
    for (int i = 0; i < COLUMN_COUNT; i++)
        width += table->widths[i] ? table->widths[i] + GUTTER : 0;
    return width;
}

static void drop_columns(struct table *table)
{
    for (int rank = COLUMN_COUNT; table->view.width && rank > 0; rank--) {
        for (int i = 0; i < COLUMN_COUNT; i++) {
            if (columns[i].expendable == rank && columns_width(table) > table->view.width + GUTTER)
                table->widths[i] = 0;
        }
    }
}

static void add_styled(struct table *table, enum text_style style, const char *safe)
{
    if (style != STYLE_PLAIN)
        text_set_style(&table->text, &table->view, style);
    buffer_add(&table->text, safe);
    if (style != STYLE_PLAIN)
        text_set_style(&table->text, &table->view, STYLE_PLAIN);
}

/* The heading, if `cells` is NULL. */
static void add_cells(struct table *table, const char *const *cells)
{
    size_t start = 0;
    for (int i = 0; i < COLUMN_COUNT; i++) {
        const char *cell = cells ? cells[i] : columns[i].heading;
        if (!table->widths[i])
            continue;
        if (*cell) {
            text_pad_to(&table->text,
                        start + (columns[i].is_number ? table->widths[i] - strlen(cell) : 0));
            add_styled(table, cells ? columns[i].style : STYLE_STRONG, cell);
        }
        start += table->widths[i] + GUTTER;
    }
    if (!table->has_two_lines)
        text_pad_to(&table->text, start);
}

/* "function (file:line)". It loses the file before it is cut. */
static const char *culprit_text(struct table *table, const struct ranked_bug *row, size_t room)
{
    const struct source_call *call = &row->culprit;
    if (!call->function)
        return fit(table, row->culprit_place ? row->culprit_place : "", room);
    const char *position = "";
    if (call->file && call->line)
        position =
            arena_format(&table->arena, " (%s:%" PRIu32 ")", basename(call->file), call->line);
    AUTO_BUFFER struct buffer text = {0};
    shorten_name(&text, call->function, less_or_zero(room, strlen(position)));
    if (text.length + strlen(position) <= room)
        buffer_add(&text, position);
    return fit(table, buffer_text(&text), room);
}

static void add_problem(struct table *table, const struct ranked_bug *row)
{
    static const char joint[] = " in ";
    if (table->has_two_lines)
        buffer_add(&table->text, "\n  ");
    size_t room = table->view.width ? less_or_zero(table->view.width, text_column(&table->text))
                                    : PIPED_PROBLEM_WIDTH;
    size_t spare = less_or_zero(room, text_width(fit(table, row->summary, room)) + strlen(joint));
    const char *culprit =
        culprit_text(table, row, MAX(spare, MIN(room / 2, MAX(CULPRIT_WIDTH_MIN, room / 3))));
    size_t taken = *culprit ? text_width(culprit) + strlen(joint) : 0;
    buffer_add(&table->text, fit(table, row->summary, less_or_zero(room, taken)));
    if (*culprit) {
        add_styled(table, STYLE_FAINT, joint);
        add_styled(table, STYLE_FUNCTION, culprit);
    }
    buffer_add(&table->text, "\n");
}

static void add_rows(struct table *table)
{
    if (!table->row_count)
        return;
    table->cells = arena_alloc(&table->arena, table->row_count * sizeof *table->cells);
    for (size_t i = 0; i < table->row_count; i++)
        fill_cells(table, &table->ranking->rows[i], table->cells[i]);
    drop_columns(table);
    add_cells(table, NULL);
    if (!table->has_two_lines)
        add_styled(table, STYLE_STRONG, "CAUSE AND CULPRIT");
    buffer_add(&table->text, "\n");
    for (size_t i = 0; i < table->row_count; i++) {
        ranking_describe(table->ranking, &table->ranking->rows[i]);
        add_cells(table, table->cells[i]);
        add_problem(table, &table->ranking->rows[i]);
    }
}

static void add_line(struct table *table, enum text_style style, const char *line)
{
    add_styled(table, style, table->view.width ? fit(table, line, table->view.width) : line);
    buffer_add(&table->text, "\n");
}

static void add_count(struct buffer *line, const char *before, size_t count, const char *one,
                      const char *several)
{
    buffer_format(line, "%s%zu %s", before, count, count == 1 ? one : several);
}

static void add_totals(struct table *table)
{
    const struct ranking *ranking = table->ranking;
    const struct census *census = ranking->census;
    AUTO_BUFFER struct buffer line = {0};
    add_count(&line, "", ranking->row_count, "bug", "bugs");
    add_count(&line, " in ", ranking->report_count, "report", "reports");
    if (ranking->first_seen != MOMENT_UNKNOWN)
        buffer_format(&line, ", from %s to %s UTC", moment_minute(ranking->first_seen).text,
                      moment_minute(ranking->last_seen).text);
    add_line(table, STYLE_STRONG, line.bytes);

    const struct {
        size_t count;
        const char *one, *several;
    } left_out[] = {
        {census->damaged, "damaged", "damaged"},
        {census->copies, "duplicate", "duplicates"},
        {census->dumps, "dump", "dumps"},
        {census->sighting_count - ranking->report_count, "filtered out", "filtered out"},
    };
    buffer_truncate(&line, 0);
    for (size_t i = 0; i < COUNT_OF(left_out); i++) {
        if (left_out[i].count)
            add_count(&line, line.length ? ", " : "Not counted: ", left_out[i].count,
                      left_out[i].one, left_out[i].several);
    }
    if (line.length)
        add_line(table, census->damaged ? STYLE_DOUBT : STYLE_PLAIN, line.bytes);
}

static void add_advice(struct table *table)
{
    const struct ranking *ranking = table->ranking;
    size_t reports = 0, new_count = 0;
    for (size_t i = table->row_count; i < ranking->row_count; i++) {
        reports += ranking->rows[i].count;
        new_count += ranking->rows[i].is_new;
    }
    buffer_add(&table->text, "\n");
    AUTO_BUFFER struct buffer line = {0};
    add_count(&line, "", ranking->row_count - table->row_count, "more bug", "more bugs");
    if (new_count)
        buffer_format(&line, " (%zu NEW)", new_count);
    add_count(&line, " in ", reports, "report", "reports");
    buffer_add(&line, "; pipe this to a pager to see all");
    if (reports)
        add_line(table, STYLE_PLAIN, line.bytes);
    add_line(table, STYLE_FAINT, "To open a row: inquest show --fingerprint=BUG FILE...");
}

static void table_init(struct table *table, struct ranking *ranking, const struct options *options)
{
    *table =
        (struct table){ranking, view_for(&(struct report){0}, options, FORMAT_TEXT, STDOUT_FILENO),
                       ranking->row_count};
    table->view.report = NULL;
    struct winsize window;
    if (ioctl(STDOUT_FILENO, TIOCGWINSZ, &window) != 0)
        return;
    table->has_two_lines = table->view.width < ONE_LINE_WIDTH;
    size_t lines = less_or_zero(window.ws_row ? window.ws_row : USUAL_HEIGHT, OTHER_LINES);
    table->row_count = MIN(table->row_count, MAX(1, lines / (1 + table->has_two_lines)));
}

static void table_finish(struct table *table)
{
    display_write(buffer_text(&table->text), table->text.length);
    buffer_deinit(&table->text);
    arena_deinit(&table->arena);
}

void table_print(struct ranking *ranking, const struct options *options)
{
    CLEANUP(table_finish) struct table table;
    table_init(&table, ranking, options);
    add_totals(&table);
    buffer_add(&table.text, table.row_count ? "\n" : "");
    add_rows(&table);
    if (table.row_count && table.view.width)
        add_advice(&table);
}

void table_print_rows(struct ranking *ranking, const struct options *options)
{
    CLEANUP(table_finish) struct table table;
    table_init(&table, ranking, options);
    add_rows(&table);
}
