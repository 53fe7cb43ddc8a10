/*
 * Every report of a run, sorted into bugs by its fingerprint once symbols are added. Of a report it
 * keeps one sighting, and of a bug the text of one report, so its size does not follow the log's.
 *
 * Reports that the selection leaves out have sightings too: they tell which bugs are new.
 */
#pragma once

#include "backtracer/cli/stored/stored_reports.h"
#include "backtracer/cli/triage/glance.h"
#include "backtracer/cli/triage/moment.h"
#include "backtracer/cli/triage/progress.h"

/* What stands for the fingerprint of a crash that has none, as when no backtracer could run. */
#define NO_FINGERPRINT "none"

/* Each string may be NULL, for any. */
struct selection {
    int64_t since; /* MOMENT_UNKNOWN for all time */
    const char *service, *release;
    const char *fingerprint; /* its start */
};

/* From worst to best. */
enum service_source {
    SERVICE_UNKNOWN,
    SERVICE_OF_PROCESS, /* its name */
    SERVICE_OF_TAG,     /* from syslog or logfmt */
    SERVICE_OF_RECORD,  /* in the log */
    SERVICE_OF_REPORT,
};

/* Equal strings are equal pointers. Each may be NULL. */
struct sighting {
    struct bug *bug;
    int64_t moment;
    const char *host, *service, *release;
    enum service_source service_source;
    bool is_by_offsets;
};

struct bug {
    const char *fingerprint;
    size_t index;                /* in census.bugs */
    struct buffer newest;        /* the text of its newest selected report */
    const struct sighting *seen; /* that report's */
};

struct census {
    /* census_init() sets these, and the caller may change them before the reading. */
    struct selection selection;
    /* If set, gets the text of each selected report, once. */
    void (*take)(void *owner, const struct sighting *sighting, const char *text, size_t length);
    void *owner;

    struct bug **bugs;
    struct sighting **sightings;
    size_t bug_count, sighting_count;
    size_t copies, dumps, damaged; /* reports that have no sighting */
    bool has_failed;               /* some input could not be read */

    struct stored_reports *stored;
    size_t bug_capacity, sighting_capacity;
    struct byte_table by_identity, by_fingerprint, by_shape, strings;
    struct glance glance;
    struct progress progress;
    uint64_t bytes_done, bytes_total;
    struct buffer empty_inputs; /* a message about each, ending with a NUL */
};

void census_init(struct census *census, struct stored_reports *stored);
void census_deinit(struct census *census);

/* `paths` are as for path_search(). Trouble is told on stderr, and does not end the reading. */
void census_read(struct census *census, char **paths);

bool census_selects(const struct census *census, const struct sighting *sighting);
