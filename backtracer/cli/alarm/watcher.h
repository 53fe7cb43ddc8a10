/* The process that looks at the gauge: seldom far from the mark, and often near it. */
#pragma once

#include "backtracer/cli/alarm/alarm_report.h"

/* In a process of its own, just forked. Returns when the gauge's program has ended. */
void watcher_run(const struct options *options, struct gauge *gauge, struct alarm_outlet outlet);
