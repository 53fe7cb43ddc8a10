/* A step of the work whose failure becomes a note. See guard.h for what failure leaves behind. */
#pragma once

#include "backtracer/report/report.h"

/* `activity` reads as "listing the threads". False if the step was abandoned. */
bool report_attempt(struct report *report, const char *activity, void (*step)(void *argument),
                    void *argument);
