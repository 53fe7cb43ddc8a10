/* Answers a query in a forked process, for the reasons that pool/worker.h gives. */
#pragma once

#include "backtracer/symbols/layouts/query.h"
#include "backtracer/symbols/pool/symbolizer.h"

/* Adds to `stream`, which is whole only if the worker kept to the deadline and the budget. */
void layout_worker_run(const struct layout_query *query, const struct symbol_settings *settings,
                       struct buffer *stream);
