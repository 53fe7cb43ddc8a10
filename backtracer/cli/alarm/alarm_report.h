/*
 * One alarm gives one report, the fullest that there is room for: the figures, with the stacks of
 * the largest process, with its heap. Each step is an attempt, inside the one before.
 */
#pragma once

#include "backtracer/cli/alarm/attempt.h"
#include "backtracer/pipeline.h"

/* Where reports go: see cli/run/destinations.h. */
struct alarm_outlet {
    void (*prepare)(struct pipeline *pipeline);
    bool (*deliver)(struct pipeline *pipeline);
};

struct alarm {
    const struct options *options;
    struct alarm_outlet outlet;
    struct gauge *gauge;
    const struct watched *program;
    struct memory_use use;
    bool is_urgent; /* the limit is near at this pace, so the process is held while names are found
                     */
};

void alarm_report(const struct alarm *alarm);
