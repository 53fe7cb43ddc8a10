/* One stack as text: a line per frame, in columns. */
#pragma once

#include "backtracer/render/view.h"
#include "backtracer/util/buffer.h"

void text_stack_render(const struct view *view, const struct stack *stack, struct buffer *into);
