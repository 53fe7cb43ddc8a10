/*
 * One stack as text: a line per frame, in columns. On a terminal, a frame that is too wide loses
 * the start of its path, and then takes a second line. Anywhere else it stays whole, for grep.
 */
#pragma once

#include "backtracer/output/text/cells.h"

/* `in_focus` marks the program's own innermost frame, and adds source if the view has it. */
void text_stack_render(struct text_cells *cells, const struct stack *stack, bool in_focus,
                       struct buffer *into);
