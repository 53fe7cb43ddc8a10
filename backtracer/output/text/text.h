/*
 * The report as text. It comes in parts, so that the crashed thread can go out while the others
 * are still being symbolicated, and so that any one can be asked for. Each part is whole lines,
 * with their prefix.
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

/* Pieces of those parts. A thread comes with its registers if the view has them. */
void text_render_thread(const struct view *view, const struct report_thread *thread,
                        struct buffer *into);
void text_render_registers(const struct view *view, const struct report_thread *thread,
                           struct buffer *into);
void text_render_images(const struct view *view, struct buffer *into);
