/*
 * A trial: one real crash of a test child under the hook, in our own limits and filters.
 *
 * The child is the program in trial_child/. It leaves no core, and its report comes to us as
 * JSON whatever destinations the options name.
 */
#pragma once

#include <stdbool.h>

#include "backtracer/cli/flags.h"

enum {
    TRIAL_THREAD_COUNT = 2,
    TRIAL_OPTIONS_ROOM = 256 /* what a trial may add to INQUEST */
};

struct trial {
    int signal;
    int start_error; /* an errno, if there was no child */
    bool timed_out;
    int status;           /* from waitpid() */
    struct json *report;  /* NULL if none came */
    struct buffer output; /* of the child and the backtracer, up to the report */
};

/* `more_options` are laid over those in `flags`. */
void trial_run(struct trial *trial, const struct flags *flags, const char *more_options,
               int signal);
void trial_deinit(struct trial *trial);
