/*
 * Takes a report of any kind to the places that the options name: the main output, `json-to` and
 * `summary-to`. It opens no path itself. A place that fails becomes a note and costs no other its
 * report, and stderr stands in for the main output.
 */
#pragma once

#include "backtracer/base/buffer.h"
#include "backtracer/base/deadline.h"
#include "backtracer/report/view.h"
#include "backtracer/target/hook/hook_target.h"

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
