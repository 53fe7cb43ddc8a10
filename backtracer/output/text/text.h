/*
 * The report as text. It comes in parts, so that the crashed thread can go out while the others
 * are still being symbolicated. Each part is whole lines, with their prefix.
 */
#pragma once

#include "backtracer/base/buffer.h"
#include "backtracer/report/view.h"

/* The first line, which the hook has usually written already. It is the same, so has no colour. */
void text_render_headline(const struct view *view, struct buffer *into);

/* The cause and the first thread. */
void text_render_opening(const struct view *view, struct buffer *into);

/* The other threads, the heap, the images, the notes and the last line. */
void text_render_rest(const struct view *view, struct buffer *into);

/* The three parts above. */
void text_render(const struct view *view, struct buffer *into);

/* A whole report that has only the heap, for `inquest heap`. */
void text_render_heap(const struct view *view, struct buffer *into);

/* Only the images, with no prefix. `separator` goes before the heading, if there is one to list. */
void text_images_add(struct buffer *into, const struct view *view, const char *separator);
