/*
 * The pipeline: from a target to its report, through one table of passes, inside the deadline and
 * the memory budget. A pass that fails leaves a note, and the rest go on.
 */
#pragma once

#include "backtracer/base/memory_budget.h"
#include "backtracer/inspect/heap/heap.h"
#include "backtracer/report/revision.h"
#include "backtracer/target/request/request.h"

struct pipeline {
    /* pipeline_init() sets these, and the caller may change them before the run. */
    struct options options; /* as given; a view has them resolved */
    struct options needs;   /* all that any output will show */
    struct deadline deadline;
    /* Each may be NULL. `release` comes as soon as no pass needs the process. */
    void (*release)(void *owner);
    void (*take_opening)(void *owner); /* a crash has its cause, and its first thread names */
    void *owner;
    struct lookup_memo *memo; /* shared by stored reports. Whoever sets it sets `memory` too */

    struct target *target;
    struct memory_budget memory;
    struct snapshot snapshot;
    struct inspection inspection;
    struct heap heap;
    struct report report;
    struct revision revision;
    struct symbolizer *symbolizer;
    unsigned met;          /* the needs that have been seen to */
    size_t sought_sites;   /* how many the rounds of names so far were for */
    bool shows_no_threads; /* so names are only for the heap's allocation sites */
};

/* With default options. `target` is NULL for a report that will be read back. It must not move
 * afterwards. */
void pipeline_init(struct pipeline *pipeline, struct target *target);
void pipeline_deinit(struct pipeline *pipeline);

/* For a question from `inquest dump` or `inquest heap`, which must outlive the run. */
void pipeline_ask(struct pipeline *pipeline, const struct dump_request *request,
                  struct heap_listener listener);

/* Fills in `report`. Returns NULL, or why there is none. */
const char *pipeline_run(struct pipeline *pipeline);

/* The run for a report that was read back: frames that lack names gain them, by build ID. */
void pipeline_add_symbols(struct pipeline *pipeline, const struct options *options);
