#include "backtracer/prompt/values.h"

#include <bsd/stdlib.h>
#include <string.h>

#include "backtracer/inspect/variables/passes.h"
#include "backtracer/output/text/outline.h"
#include "backtracer/output/text/style.h"
#include "backtracer/output/text/variables.h"

enum {
    PATIENCE_MS = 30000, /* nothing but this interrupts a command */
    INDENT = 2,
};

bool values_load(struct session *session, size_t thread)
{
    if (session->options.symbolicate != SYMBOLICATE_FULL) {
        buffer_add(&session->reply, "Variables need symbolicate=full.\n");
        return false;
    }
    if (address_table_get(&session->has_variables, thread))
        return true;
    const char *shortfall = variables_inspect_thread(session->inspection, thread,
                                                     deadline_after(monotonic_ns(), PATIENCE_MS),
                                                     memory_budget_left(session->memory, 0));
    if (shortfall)
        buffer_format(&session->reply, "Note: %s.\n", shortfall);
    address_table_put(&session->has_variables, thread, session);
    return true;
}

/* Every frame has a row, with the number that a backtrace gives it. */
static struct view unfolded_view(const struct session *session)
{
    struct view view = session->view;
    view.options.preset = PRESET_FULL;
    view.options.limit = OPTION_UNLIMITED;
    view.options.variables = VARIABLES_ALL;
    return view;
}

/* Without a word, the program's own innermost one. NULL, with a reply, if there is none. */
static const struct outline_row *find_row(struct session *session, const struct outline *outline,
                                          const char *word)
{
    size_t own = outline_first_own(outline);
    if (!word && outline->count)
        return &outline->rows[own < outline->count ? own : 0];
    const char *problem = "";
    size_t number = word ? (size_t)strtonum(word + (*word == '#'), 0, INT32_MAX, &problem) : 0;
    for (const struct outline_row *row = outline->rows;
         !problem && row < outline->rows + outline->count; row++) {
        if (number - row->number >= row->count)
            continue;
        return row->kind == ROW_REPEATS ? row - row->period + (number - row->number) % row->period
                                        : row;
    }
    text_print(&session->reply, &session->view, STYLE_PLAIN,
               "There is no frame '%.64s'; 'backtrace' numbers them.\n", word ? word : "0");
    return NULL;
}

static void add_heading(struct session *session, const struct outline_row *row)
{
    buffer_format(&session->reply, "#%zu  ", row->number);
    text_print(&session->reply, &session->view, STYLE_FUNCTION, "%s\n",
               row->call.function ? row->call.function : "??");
}

void values_locals(struct session *session)
{
    if (!values_load(session, session->selected))
        return;
    struct view view = unfolded_view(session);
    CLEANUP(outline_deinit) struct outline outline;
    outline_init(&outline, &view, &session->report->threads[session->selected]->stack);
    const struct outline_row *row = find_row(session, &outline, session->words[1]);
    if (!row)
        return;
    add_heading(session, row);
    size_t length = session->reply.length;
    text_variables_add(&session->reply, &view, row->variables, INDENT);
    if (session->reply.length == length)
        buffer_add(&session->reply, "  No variables are known here.\n");
}

/* The last of a name is in the innermost block, and hides the others. */
static const struct variable *find_variable(const struct variable_list *list, const char *name)
{
    for (size_t i = list ? list->count : 0; i--;) {
        if (strcmp(list->all[i].name, name) == 0)
            return &list->all[i];
    }
    return NULL;
}

static void add_variable(struct session *session, const struct variable *variable)
{
    buffer_pad(&session->reply, INDENT);
    text_print(&session->reply, &session->view, STYLE_PLAIN, "%s: %s%s%s\n", variable->name,
               variable->type, variable->value ? " = " : ", ", text_variable_value(variable));
}

/* False if there is none of that name. */
static bool print_globals(struct session *session, const struct outline_row *from, const char *name)
{
    const struct stack *stack = &session->report->threads[session->selected]->stack;
    size_t at = 0;
    while (at < stack->count && stack->frames[at].site != from->site)
        at++;
    struct found_globals found = variables_inspect_globals(
        session->inspection, session->selected, at < stack->count ? stack->frames[at].index : 0,
        name, deadline_after(monotonic_ns(), PATIENCE_MS), memory_budget_left(session->memory, 0));
    for (size_t i = 0; i < found.list.count; i++)
        add_variable(session, &found.list.all[i]);
    if (found.shortfall)
        buffer_format(&session->reply, "Note: %s.\n", found.shortfall);
    return found.list.count || found.shortfall;
}

void values_print(struct session *session)
{
    const char *name = session->words[1], *which = session->words[2];
    if (!name) {
        buffer_add(&session->reply, "Usage: print NAME [FRAME]\n");
        return;
    }
    if (!values_load(session, session->selected))
        return;
    struct view view = unfolded_view(session);
    CLEANUP(outline_deinit) struct outline outline;
    outline_init(&outline, &view, &session->report->threads[session->selected]->stack);
    const struct outline_row *first = find_row(session, &outline, which);
    if (!first)
        return;
    /* Outwards from there, and then the runtime's frames inside it. */
    for (size_t i = 0; i < (which ? 1 : outline.count); i++) {
        const struct outline_row *row = &outline.rows[(first - outline.rows + i) % outline.count];
        const struct variable *variable = find_variable(row->variables, name);
        if (variable) {
            add_heading(session, row);
            add_variable(session, variable);
            return;
        }
    }
    if (!print_globals(session, first, name))
        text_print(&session->reply, &view, STYLE_PLAIN,
                   "No variable '%.64s' is in %s, or defined in the files of this stack.%s\n", name,
                   which ? "that frame" : "these frames",
                   strpbrk(name, ".>[*&(") ? " Give a name, not an expression." : "");
}
