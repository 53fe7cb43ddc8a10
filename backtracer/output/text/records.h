/* What the program recorded through the API, as text. The lines have no prefix yet. */
#pragma once

#include "backtracer/base/buffer.h"
#include "backtracer/report/view.h"

/* Each journal and then the annotations, each after an empty line. */
void text_records_add(struct buffer *into, const struct view *view);
