/* What `inquest doctor` learns from real crashes: first with the hook alone, then in full. */
#pragma once

#include "backtracer/cli/findings.h"
#include "backtracer/cli/flags.h"

/* False if the hook did not answer `signal`. */
bool trial_check_hook(struct findings *findings, const struct flags *flags, int signal);

void trial_check_report(struct findings *findings, const struct flags *flags, int signal);
