/* The options that the hook was loaded with, parsed again on our side. */
#pragma once

#include "backtracer/report/report.h"
#include "backtracer/target/target.h"
#include "protocol/options.h"

/* Bad options become notes. The strings live in the report. */
void hook_options_read(struct options *options, struct target *target, struct report *report);

/*
 * Sets the few variables that the hook saved for us, such as DEBUGINFOD_URLS, or only those in
 * `names`, which ends with NULL.
 */
void hook_options_adopt_environment(struct target *target, struct arena *arena,
                                    const char *const *names);
