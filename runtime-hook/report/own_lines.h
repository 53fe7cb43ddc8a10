/* The little that the hook says by itself, in the chosen format. */
#pragma once

#include "runtime-hook/report/report.h"

/* The first line of a text report. It goes out before anything that a seccomp filter may kill. */
void own_lines_write_headline(struct report *report);

/* Stands in for a report that the backtracer did not finish, for the given reason. */
void own_lines_write_fallback(const struct report *report, const char *reason);

/* The same for a live report. It never waits, since the program's threads are stopped. */
void own_lines_write_refusal(const struct report *report, const char *reason);

/* A record of protocol/dump_request.h. */
void own_lines_send_record(int fd, char type, const char *text);
