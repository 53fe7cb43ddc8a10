/* The cause and the top frames as plain text, small enough for a Kubernetes termination message. */
#pragma once

#include "backtracer/base/buffer.h"
#include "backtracer/report/view.h"

/* Whole lines, and at most 4 KiB of them. */
void summary_render(const struct view *view, struct buffer *into);
