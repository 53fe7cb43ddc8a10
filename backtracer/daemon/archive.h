/* The daemon's own copy of each report, in its `json-to`, pruned by its `keep`. */
#pragma once

#include "backtracer/base/deadline.h"
#include "backtracer/report/view.h"

/* Why copies could not be kept as `options` ask, or NULL. It creates nothing. */
const char *archive_obstacle(const struct options *options);

/* `options` are the daemon's. A failure is told on the daemon's stderr. */
void archive_report(const struct view *view, const struct options *options,
                    struct deadline deadline);
