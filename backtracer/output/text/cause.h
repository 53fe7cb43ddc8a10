/* Why the process died, as text: the cause, then the evidence. The lines have no prefix yet. */
#pragma once

#include "backtracer/base/buffer.h"
#include "backtracer/report/view.h"

void text_cause_add(struct buffer *into, const struct view *view);
void text_cause_add_signal_name(struct buffer *into, const struct view *view);
