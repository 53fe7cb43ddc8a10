/* The answers about the heap, as text. With `holders` among them, that is the only one shown. */
#pragma once

#include "backtracer/base/buffer.h"
#include "backtracer/output/view.h"

/* Whole lines, without their prefix. The report must have a heap summary. */
void text_heap_add(struct buffer *into, const struct view *view);
