/* What `inquest doctor` learns from real crashes: first with the hook alone, then in full. */
#pragma once

#include "backtracer/cli/doctor/findings.h"
#include "backtracer/cli/flags.h"

/* `reported` has the SIGNAL_BITs of those that should get a report, and at least one. */
void trial_check(struct findings *findings, const struct flags *flags, uint64_t reported);
