/* Runs a backtracer for a crash, and serves it to its end. */
#pragma once

#include <stdbool.h>

#include "runtime-hook/handoff/launch.h"

/*
 * Returns once the child is gone. If it left no report: false, and `reason` says why. `clone_error`
 * is as for launch_init().
 */
bool spawn_backtracer(struct report *report, long clone_error, char reason[REASON_MAX]);
