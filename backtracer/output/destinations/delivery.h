/*
 * Takes a report of any kind to the places that the options name: the main output, `json-to` and
 * `summary-to`, and after it a crash's memory to `core-to` and `minidump-to`. It opens no path
 * itself. A place that fails becomes a note and costs no other its report, and stderr stands in for
 * the main output.
 */
#pragma once

#include "backtracer/base/buffer.h"
#include "backtracer/base/deadline.h"
#include "backtracer/base/memory_budget.h"
#include "backtracer/output/destinations/whole_file.h"
#include "backtracer/report/view.h"
#include "backtracer/snapshot/snapshot.h"
#include "backtracer/target/hook/hook_target.h"

enum {
    MEMORY_FILE_COUNT = 2,
    CRASH_SINKS = (1 << SINK_COUNT) - 1,
    /* A termination log and a core are for the end of the process. */
    LIVE_SINKS = 1 << SINK_JSON | 1 << SINK_OUTPUT_DIRECTORY | 1 << SINK_JSON_DIRECTORY,
};

struct delivery {
    /* Set by the caller, who zeroes the rest. */
    struct report *report;
    const struct options *options; /* as given */
    int output;
    bool output_failed; /* `output` is stderr, in place of what the options name */
    bool headline_is_out;
    bool has_no_stderr; /* ours is not the place for this report, and stands in for nothing */
    int64_t started_ns; /* what the report's elapsed time counts from */
    struct deadline deadline;
    unsigned sinks; /* a bit for each that this report may use, if the options name it */
    /* Returns a descriptor for us to close, or -errno. */
    int (*open_sink)(void *owner, enum sink sink);
    /* If set, as in struct output_proxy. */
    int (*write_to_socket)(void *owner, int stream, const char *bytes, size_t size);
    void *owner;

    struct view view;
    struct buffer rendered;
    size_t written; /* of `rendered` */
    int error;      /* of `output` */
    struct whole_file memory_files[MEMORY_FILE_COUNT];
    unsigned open_memory_files; /* a bit for each */
};

void delivery_init(struct delivery *delivery);
void delivery_deinit(struct delivery *delivery);

/* The report with the full preset, as a copy for machines has it. */
struct view delivery_full_view(const struct delivery *delivery, enum option_format format);

/* Options that ask for all that any of the places will show. */
struct options delivery_needs(const struct delivery *delivery);

/* Text only: sends the cause and the first thread, while the others may still lack symbols. */
void delivery_begin(struct delivery *delivery);

/* Sends the rest. False if it could not be rendered. */
bool delivery_finish(struct delivery *delivery);

/* After that, and while the process is still there: writes the core and the minidump, if wanted. */
void delivery_write_memory_files(struct delivery *delivery, struct snapshot *snapshot,
                                 struct memory_budget memory, struct deadline deadline);

/* For its own parts. The files are opened early, so that the report can tell of a failure. */
bool delivery_wants_memory_files(const struct delivery *delivery);
void delivery_open_memory_files(void *delivery);
void delivery_flush(struct delivery *delivery, struct deadline deadline);
