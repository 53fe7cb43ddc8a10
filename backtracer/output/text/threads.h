/* Threads as text: a heading, the stack and the registers. The lines have no prefix yet. */
#pragma once

#include "backtracer/base/buffer.h"
#include "backtracer/report/view.h"

/* As in: 4131 "worker-2" */
void text_threads_add_name(struct buffer *into, const struct view *view,
                           const struct report_thread *thread);

/* One thread, in focus: see stack.h. */
void text_threads_add_one(struct buffer *into, const struct view *view,
                          const struct report_thread *thread);

/* All but the first, each after an empty line. Those with the same stack are shown once. */
void text_threads_add_others(struct buffer *into, const struct view *view);
