/* The lines under a thread's heading that say what it was doing, and how much CPU it has had. */
#pragma once

#include "backtracer/base/buffer.h"
#include "backtracer/report/view.h"

/* For threads that share a heading. A line that is not true of them all names its own. */
void text_activity_add(struct buffer *into, const struct view *view,
                       const struct report_thread *const *threads, size_t count);
