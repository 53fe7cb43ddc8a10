/*
 * A thread's registers as text: plain numbers in a grid, then a line for each that points
 * somewhere, with the bytes there if the report has them. The lines have no prefix yet.
 */
#pragma once

#include "backtracer/base/buffer.h"
#include "backtracer/report/view.h"

void text_registers_add(struct buffer *into, const struct view *view,
                        const struct report_thread *thread);
