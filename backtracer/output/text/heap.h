/* The heap summary as text. If it has growth or the holders of an object, only that is shown. */
#pragma once

#include "backtracer/base/buffer.h"
#include "backtracer/report/view.h"

/* Whole lines, without their prefix. The report must have a heap summary. */
void text_heap_add(struct buffer *into, const struct view *view);
