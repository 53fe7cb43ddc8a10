/*
 * A census: the heap's totals under names that hold from one look to the next, as addresses do not.
 * Growth is the difference of two. Both are in docs/heap/growth.md.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "backtracer/report/accounts/residence.h"

enum {
    CENSUS_ROWS_MAX = 2000,
    GROWTH_ROWS_MAX = 12,
};

enum census_aspect {
    BY_TYPE,
    BY_SITE,
    BY_RETAINER,
    CENSUS_ASPECT_COUNT
};

struct census_step {
    const char *name;
};

/* It goes by its first four members. */
struct census_row {
    const char *name;    /* a type, or a site's key */
    const char *held_in; /* the field that holds them, where their type says little */
    int64_t size;        /* of each object, if they have neither */
    struct {
        struct census_step *all; /* from a root. The row of a shorter path includes this one */
        size_t count;
    } path;
    int64_t objects;
    int64_t bytes;
    bool is_least; /* of growth: the earlier census may have left the row out */
};

struct census_table {
    struct census_row *all; /* the biggest first. NULL if the aspect does not apply */
    size_t count;
    int64_t omitted_under; /* no row that was left out has more bytes. 0 if none was */
};

struct heap_census {
    const char *build_id; /* of the executable */
    bool has_fields;      /* the executable's debug information was at hand */
    struct census_table tables[CENSUS_ASPECT_COUNT];
};

/* Every figure is the later less the earlier. */
struct heap_growth {
    const char *since;   /* the earlier report's timestamp */
    int32_t earlier_pid; /* if it was another process */
    int64_t objects;
    int64_t bytes;
    bool has_unreachable;
    int64_t unreachable_objects;
    int64_t unreachable_bytes;
    struct heap_residence *residence;                /* NULL if the two cannot be compared */
    struct census_table tables[CENSUS_ASPECT_COUNT]; /* the rows that grew */
};
