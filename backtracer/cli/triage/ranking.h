/*
 * The bugs of a census that have selected reports, worst first: the most reports, then the most
 * hosts, then the one that was seen last.
 */
#pragma once

#include "backtracer/cli/triage/census.h"

enum {
    TREND_STEPS = 12
};

struct label {
    const char *text;
    size_t rank; /* lists are sorted by it, and then by text */
};

struct label_list {
    struct label *all;
    size_t count, capacity;
};

struct ranked_bug {
    const struct bug *bug;
    size_t count;
    int64_t first_seen, last_seen;
    size_t trend[TREND_STEPS]; /* reports in equal parts of the ranking's time */
    struct label_list services, hosts;
    struct label_list releases; /* the latest first */
    bool is_new;                /* some service has it in its latest release, and in no other */

    /* From its newest report, after ranking_describe(). Each may be NULL. */
    const char *cause_kind, *expression;
    struct source_call culprit;
    const char *culprit_place; /* image and offset, for one that has no name */
    const char *summary;       /* never NULL */
};

struct ranking {
    const struct census *census;
    struct ranked_bug *rows;
    size_t row_count;
    size_t report_count;
    int64_t first_seen, last_seen;
    struct arena arena;
};

void ranking_init(struct ranking *ranking, const struct census *census);
void ranking_deinit(struct ranking *ranking);

/* This adds symbols, so it is only for the rows that are shown. */
void ranking_describe(struct ranking *ranking, struct ranked_bug *row);
