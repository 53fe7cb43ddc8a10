/* A report as one line of OTLP/JSON: a request to export logs, with one record. */
#pragma once

#include "backtracer/report/view.h"

void otlp_render(const struct view *view, struct buffer *into);
