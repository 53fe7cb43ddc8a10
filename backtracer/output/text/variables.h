/* A frame's arguments and locals, as the lines under it. */
#pragma once

#include "backtracer/base/buffer.h"
#include "backtracer/report/variables.h"
#include "backtracer/report/view.h"

/* Those that the view asks for. `list` may be NULL. */
void text_variables_add(struct buffer *into, const struct view *view,
                        const struct variable_list *list, size_t indent);

/* "42", "optimised out" or "unreadable". */
const char *text_variable_value(const struct variable *variable);
