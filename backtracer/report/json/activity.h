/* A thread's `state`, `cpu_ms` and `blocked_on`. */
#pragma once

#include "backtracer/report/json/fields.h"
#include "backtracer/report/report.h"

void describe_activity(struct fields *outer, struct report_thread *thread);
