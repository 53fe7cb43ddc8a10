/*
 * The part of the heap that matters, for Graphviz: the biggest retainers with their paths and the
 * biggest leaks, or else the holders of one object. The target's names are only ever labels.
 */
#pragma once

#include "backtracer/base/buffer.h"
#include "backtracer/report/view.h"

/* The report must have a heap summary. */
void dot_render(const struct view *view, struct buffer *into);
