/* The lines that say how full memory was. */
#pragma once

#include "backtracer/base/buffer.h"
#include "backtracer/report/view.h"

/* Such as "231 MiB of 256 MiB (90%)". */
void text_memory_add_level(struct buffer *into, const struct memory_use *use);

/* Nothing, if the report has no figures. */
void text_memory_add(struct buffer *into, const struct view *view);
