/* What `inquest doctor` learns from real crashes: first with the hook alone, then in full. */
#pragma once

#include "backtracer/cli/doctor/findings.h"
#include "backtracer/cli/flags.h"

/* False if the hook did not answer `signal`. */
bool trial_check_hook(struct findings *findings, const struct flags *flags, int signal);

/* Some libcs leave SIGABRT blocked, and the hook must have kept it deliverable. */
void trial_check_blocked_abort(struct findings *findings, const struct flags *flags);

void trial_check_report(struct findings *findings, const struct flags *flags, int signal);
