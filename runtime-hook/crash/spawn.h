/* Runs a backtracer as a child process, and serves it. */
#pragma once

#include <stdbool.h>

#include "runtime-hook/crash/incident.h"
#include "runtime-hook/crash/line.h"

/* Returns once the child is gone. If it left no report: false, and `reason` says why. */
bool spawn_backtracer(struct incident *incident, struct line *reason);
