/* Hands a crash to `inquest serve`, which takes no fork and no exec. */
#pragma once

#include <stdbool.h>

#include "runtime-hook/report/report.h"

/* A connection to a daemon that we trust with our memory, or a negative number. The context says
 * why not. */
int daemon_connect(struct report *report);

/*
 * Serves the daemon, if it starts to ask by `until`. Returns whether it made the report. If it has
 * not started, `*socket` stays open for another try; otherwise it is closed and set to -1.
 */
bool daemon_serve(struct report *report, int *socket, int64_t until);
