/*
 * The fingerprint: a hash that is the same for the same bug, for a fleet's log search to group by.
 * It needs only the report, so `inquest show` can compute it anew once there are names.
 *
 * People store fingerprints. A change to what goes in needs a new name for the basis.
 */
#pragma once

#include "backtracer/report/report.h"

void fingerprint_compute(struct report *report);

/* Such a fingerprint holds for one build only. */
static inline bool fingerprint_is_by_offsets(const struct report *report)
{
    return report->fingerprint_basis == BASIS_OFFSETS ||
           report->fingerprint_basis == BASIS_OFFSETS_1 ||
           report->fingerprint_basis == BASIS_OFFSETS_3;
}
