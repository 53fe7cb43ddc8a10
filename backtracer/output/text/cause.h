/* Why the process died, as text: the cause, then the evidence. The lines have no prefix yet. */
#pragma once

#include "backtracer/base/buffer.h"
#include "backtracer/report/view.h"

void text_cause_add(struct buffer *into, const struct view *view);
void text_cause_add_signal_name(struct buffer *into, const struct view *view);

/* Such as "231 MiB of 256 MiB (90%)". */
void text_cause_add_memory_level(struct buffer *into, const struct memory_use *use);

/* The lines that say how full memory was, if the report has figures. */
void text_cause_add_memory(struct buffer *into, const struct view *view);
