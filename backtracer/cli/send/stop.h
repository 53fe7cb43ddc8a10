/*
 * SIGTERM and SIGINT, as a request to stop. A sidecar gets one just after its program's last crash,
 * so the work has a few seconds more. The signals stay blocked: none can cut a system call short or
 * be missed, and a blocked one reaches a container's first process too.
 */
#pragma once

#include "backtracer/base/deadline.h"

struct stop {
    bool is_requested;
    struct deadline deadline;
};

void stop_init(struct stop *stop);

/* Sleeps until `until`, or until the request comes. */
void stop_sleep(struct stop *stop, struct deadline until);

/* Whether the last seconds are over. A second signal ends them. */
bool stop_is_due(struct stop *stop);
