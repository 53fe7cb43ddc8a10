/* What `inquest doctor` prints: a line for each thing that it looked at, then the verdict. */
#pragma once

#include <stddef.h>

#include "backtracer/base/macros.h"

enum finding_level {
    FINDING_OK,
    FINDING_ADVICE,  /* reports could be richer */
    FINDING_WARNING, /* some crashes or some parts of a report would be lost */
    FINDING_FAILURE, /* no backtrace would appear where it is expected */
};

struct findings {
    size_t counts[FINDING_FAILURE + 1];
};

/* Prints at once, since a seccomp filter may kill us at the next step. `fix` may be NULL. */
PRINTF_LIKE(4)
void findings_add(struct findings *findings, enum finding_level level, const char *fix,
                  const char *format, ...);

/* Prints the verdict, and returns the exit status. */
int findings_conclude(const struct findings *findings);
