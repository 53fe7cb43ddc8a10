/* Which parts of a report the options ask for. Every format shows the same ones. */
#pragma once

#include "backtracer/report/frame_walk.h"
#include "backtracer/report/report.h"
#include "protocol/options.h"

struct document;
struct heap;
struct json_writer;

struct view {
    const struct report *report;
    struct options options;    /* resolved */
    size_t width;              /* of the terminal, or 0 if the output is not one */
    bool has_unlisted_threads; /* the process had more than were captured */
    /* If set, adds the whole graph to the `heap` of a JSON report. */
    void (*write_heap_graph)(const struct document *document, struct json_writer *json);
    const struct heap *heap;
};

/*
 * What the options mean for one format on one output: nothing is left to `auto`, `preset` or `tty`.
 * One set may serve several outputs, so whoever holds it keeps it as it was given.
 */
struct options preset_resolve(const struct options *given, enum option_format format,
                              bool to_terminal);

/* The view for `format` on the descriptor `output`, which may be -1 for "not a terminal". */
struct view view_for(const struct report *report, const struct options *options,
                     enum option_format format, int output);

size_t view_thread_count(const struct view *view);
bool view_shows_registers(const struct view *view, const struct report_thread *thread);
void view_walk(const struct view *view, const struct stack *stack, struct frame_walk *walk);

/* For each image of the report, whether to list it. The caller frees the array. */
bool *view_listed_images(const struct view *view);
