/* Where the process's memory is, and what grew. The figures are untrusted. */
#pragma once

#include "backtracer/base/buffer.h"
#include "backtracer/report/accounts/census.h"
#include "backtracer/report/view.h"

void text_residence_add(struct buffer *into, const struct view *view,
                        const struct heap_residence *residence);
void text_growth_add(struct buffer *into, const struct view *view,
                     const struct heap_growth *growth);
void text_shared_add(struct buffer *into, const struct view *view,
                     const struct census_table *shared);
