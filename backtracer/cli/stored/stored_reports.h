/*
 * Reports that are read back, as every command sees them: with the names that this machine can add.
 * One run serves any number of reports, and looks up each address of a build once. It remembers
 * what it did not find too, so a command that runs for long begins a new one now and then.
 */
#pragma once

#include "backtracer/pipeline.h"
#include "backtracer/symbols/pool/lookup_memo.h"

/* For a command's list of options. Nobody is down while it works. */
#define STORED_SYMBOL_OPTIONS                                                                      \
    "deadline=2m", "max-memory", "symbolicate", "demangle", "debug-dir", "debuginfod", "cache"

struct stored_reports {
    const struct options *options;
    struct memory_budget memory;
    struct lookup_memo memo;
};

void stored_reports_init(struct stored_reports *run, const struct options *options);
void stored_reports_deinit(struct stored_reports *run);

/*
 * Reads `tree`, which must outlive it, into a pipeline that was begun with no target, and adds
 * symbols. `service` stands in if the report has none. Returns NULL, or report_read()'s problem.
 */
const char *stored_reports_open(struct stored_reports *run, struct pipeline *pipeline,
                                struct json *tree, const char *service);

/* The second half of that, for a pipeline whose report has been read. */
void stored_reports_add_symbols(struct stored_reports *run, struct pipeline *pipeline);
