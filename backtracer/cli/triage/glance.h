/*
 * What grouping needs of a report, taken from its text without parsing it.
 *
 * Its shape is its text less all that cannot bear on the fingerprint, such as addresses and other
 * threads. Reports of one shape get the same fingerprint once symbols are added.
 */
#pragma once

#include "backtracer/base/buffer.h"
#include "backtracer/report/identity/identity.h"

/* The strings may be NULL. */
struct report_labels {
    struct report_identity identity;
    const char *timestamp, *hostname, *service, *release, *process_name;
    const char *fingerprint;
    bool is_by_offsets;
};

/* A zeroed one is ready, and may be used again. */
struct glance {
    struct report_labels labels;
    size_t length; /* of the report's text */
    struct buffer shape;
    struct buffer strings;
};

void glance_deinit(struct glance *glance);

/* `text` is as for json_skim(). False if only the parser can tell, or the report has no
 * fingerprint. */
bool glance_take(struct glance *glance, const char *text, size_t length);

/* The same labels, of a report that has been parsed. */
struct report_labels glance_labels_of(const struct report *report);
