/* A report as a Sentry envelope: a line of header, a line for the item, and the event. */
#pragma once

#include "backtracer/report/view.h"

void sentry_render(const struct view *view, struct buffer *into);
