/*
 * What tells one report from every other: 32 lower-case hex digits. Trackers and `inquest triage`
 * count a report once by it, so the hash that stands in for a missing `id` must never change.
 */
#pragma once

#include "backtracer/report/report.h"

struct report_identity {
    char text[32 + 1];
};

/* Its `id`, or else a hash of its process and moment. Adding symbols does not change it. */
struct report_identity report_identity(const struct report *report);

/* Gives a new report, which has its process and host, an `id`. Makes no system call that can fail.
 */
void report_assign_id(struct report *report, int64_t realtime_ns);
