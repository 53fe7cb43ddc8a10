/*
 * The places that the options name besides the main output. The hook opens them, because the
 * backtracer may be a daemon, whose view of the files and whose rights are not the program's.
 */
#pragma once

#include "runtime-hook/report/report.h"

/* `sink` is an enum wire_sink. Returns a descriptor, or -errno: ENOENT if the option is unset. */
int sinks_open(const struct report *report, uint32_t sink);

/* Takes whatever sinks_open() returned, and leaves the program's own streams open. */
void sinks_close(int fd);
