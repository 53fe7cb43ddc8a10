/*
 * A trial: one real crash of a test child under the hook, in our own limits and filters.
 *
 * The child is the program in trial_child/. It leaves no core, and its report comes to us as
 * JSON whatever destinations the options name.
 */
#pragma once

#include <stdbool.h>

#include "backtracer/cli/flags.h"
#include "backtracer/report/report.h"

enum {
    TRIAL_THREAD_COUNT = 2,
    TRIAL_OPTIONS_ROOM = 256 /* what a trial may add to INQUEST */
};

struct trial {
    const struct options *options;
    int signal;
    int start_error; /* an errno, if there was no child, or no backtracer in a rehearsal */
    bool timed_out;
    int status;         /* from waitpid() */
    struct json *tree;  /* NULL if no report came */
    const char *damage; /* why what came cannot be read */
    struct report report;
    struct buffer output; /* of the child and the backtracer, up to the report */
};

/* `more_options` are laid over those in `flags`. */
void trial_run(struct trial *trial, const struct flags *flags, const char *more_options,
               int signal);

/*
 * The hook says only in words why it had no backtracer. This makes the same calls from a child with
 * as many threads, to run `inquest-backtracer --version`, and keeps their errno or its status.
 */
void trial_rehearse_launch(struct trial *trial, const struct options *options);

void trial_deinit(struct trial *trial);
