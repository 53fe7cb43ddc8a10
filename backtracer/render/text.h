/*
 * The report as text. It comes in parts, so that the crashed thread can go out while the others
 * are still being symbolicated. Each part is whole lines.
 */
#pragma once

#include "backtracer/render/view.h"
#include "backtracer/util/buffer.h"

/* The first line, which the hook has usually written already. */
void text_render_headline(const struct view *view, struct buffer *into);

/* The signal and the crashed thread. */
void text_render_opening(const struct view *view, struct buffer *into);

/* The other threads, the images, the notes and the last line. */
void text_render_rest(const struct view *view, struct buffer *into);

/* All of the parts. */
void text_render(const struct view *view, struct buffer *into);
