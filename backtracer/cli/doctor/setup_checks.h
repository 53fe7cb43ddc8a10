/* What `inquest doctor` can tell without a crash: from files, options and inherited state. */
#pragma once

#include <stdbool.h>

#include "backtracer/cli/doctor/findings.h"
#include "protocol/options.h"

/* False if the hook or the backtracer is of no use, and so a trial would be of none. */
bool setup_check_files(struct findings *findings, const struct options *options);

void setup_check_preload(struct findings *findings);
void setup_check_enable(struct findings *findings, const struct options *options);
void setup_check_debug_dirs(struct findings *findings, const struct options *options);
void setup_check_output(struct findings *findings, const struct options *options);

/* For `inquest run`: says on stderr if the backtracer or a destination's directory is missing. */
void setup_warn(const struct options *options);

/* Returns the SIGNAL_BITs of those that would get a report. */
uint64_t setup_check_signals(struct findings *findings, const struct options *options);
