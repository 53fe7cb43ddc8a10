/* What must follow when a report that was read back gains names: its notes, cause and fingerprint.
 */
#pragma once

#include "backtracer/report/report.h"

/* The report as it was. */
struct revision {
    size_t note_count;
    size_t named_in_cycle;
    bool was_incomplete;
    struct stack *scripts; /* of each thread: set aside, so that the symbols stage sees none */
    size_t first_detail;
};

/* The lookup goes between these two. */
struct revision revision_begin(struct report *report);
void revision_finish(const struct revision *revision, struct report *report);
