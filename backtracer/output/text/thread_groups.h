/* Threads that have nothing to tell them apart but their ids and names. Takes linear time. */
#pragma once

#include "backtracer/report/view.h"

/* One for each thread of the view, in the report's order. */
struct group_member {
    const struct report_thread *thread;
    struct group_member *next; /* in its group */
    size_t group_size;         /* 0 unless this is the first of its group */
    struct group_member *last; /* likewise */
};

/* The first thread, and any whose registers are shown, stand alone. The caller frees the array. */
struct group_member *thread_groups_find(const struct view *view);
