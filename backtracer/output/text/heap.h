/* The heap summary as text. If it has the holders of an object, only those are shown. */
#pragma once

#include "backtracer/base/buffer.h"
#include "backtracer/report/view.h"

/* Whole lines, without their prefix. The report must have a heap summary. */
void text_heap_add(struct buffer *into, const struct view *view);
