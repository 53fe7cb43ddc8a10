/* Where the heap's objects were allocated, as text. The stacks are untrusted, and may be NULL. */
#pragma once

#include "backtracer/base/buffer.h"
#include "backtracer/report/heap_summary.h"
#include "backtracer/report/view.h"

/* "serve at server.c:12:5", or what is known of that, in `room` columns if it can be. */
void site_words_add_place(struct buffer *into, const struct view *view, const struct stack *stack,
                          size_t room);

/* The site's function alone, or its image and offset. */
void site_words_add_function(struct buffer *into, const struct view *view,
                             const struct stack *stack, size_t room);

/* A whole line from `column` on, with the wrapper and the callers that fit. None if it has none. */
void site_words_add_callers(struct buffer *into, const struct view *view,
                            const struct heap_site *site, size_t column);

/* Whether they would read the same. */
bool site_words_are_same(const struct stack *one, const struct stack *other);
