#include "backtracer/output/text/variables.h"

#include <string.h>

#include "backtracer/output/text/style.h"

const char *text_variable_value(const struct variable *variable)
{
    if (variable->value)
        return variable->value;
    return variable->is_unreadable ? "unreadable" : "optimised out";
}

/* Every function with an assertion has one, and it repeats the line above. */
static bool is_function_name(const struct variable *variable)
{
    static const char *const names[] = {"__func__", "__FUNCTION__", "__PRETTY_FUNCTION__"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        if (strcmp(variable->name, names[i]) == 0)
            return true;
    }
    return false;
}

static bool is_listed(const struct view *view, const struct variable *variable)
{
    return variable_is_shown(variable, view->options.variables) && !is_function_name(variable);
}

/* Optimised code has more of these than of values, so they share a line. */
static void add_missing(struct buffer *into, const struct view *view,
                        const struct variable_list *list, size_t indent, bool is_unreadable)
{
    AUTO_BUFFER struct buffer names = {0};
    const struct variable *last = NULL;
    for (const struct variable *at = list->all; at < list->all + list->count; at++) {
        if (at->value || at->is_unreadable != is_unreadable || !is_listed(view, at))
            continue;
        buffer_format(&names, "%s%s", last ? ", " : "", at->name);
        last = at;
    }
    if (!last)
        return;
    buffer_pad(into, indent);
    text_print(into, view, STYLE_FAINT, "%s: %s\n", names.bytes, text_variable_value(last));
}

void text_variables_add(struct buffer *into, const struct view *view,
                        const struct variable_list *list, size_t indent)
{
    if (!list || !list->count)
        return;
    for (const struct variable *at = list->all; at < list->all + list->count; at++) {
        if (!at->value || !is_listed(view, at))
            continue;
        buffer_pad(into, indent);
        text_add(into, view, at->name);
        text_add_styled(into, view, STYLE_FAINT, " = ");
        text_add(into, view, at->value);
        buffer_add(into, "\n");
    }
    add_missing(into, view, list, indent, false);
    add_missing(into, view, list, indent, true);
}
