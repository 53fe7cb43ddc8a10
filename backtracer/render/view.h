/* Which parts of a report the options ask for. Every format shows the same ones. */
#pragma once

#include "backtracer/report/frame_walk.h"
#include "protocol/options.h"

struct view {
    const struct report *report;
    const struct options *options;
};

size_t view_thread_count(const struct view *view);
bool view_shows_registers(const struct view *view, const struct report_thread *thread);
void view_walk(const struct view *view, const struct stack *stack, struct frame_walk *walk);

/* For each image of the report, whether to list it. The caller frees the array. */
bool *view_listed_images(const struct view *view);
