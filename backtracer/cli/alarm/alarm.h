/* `memory-alarm`: a watcher beside the program, which reports as its memory passes a mark. */
#pragma once

#include "backtracer/cli/alarm/alarm_report.h"
#include "backtracer/cli/flags.h"

/*
 * Starts the watcher, if the options ask for one. It watches this process, through any exec, and
 * its descendants, and ends with it. A mark that makes no sense here ends the command with
 * status 2.
 */
void alarm_start(const struct flags *flags, struct alarm_outlet outlet);
