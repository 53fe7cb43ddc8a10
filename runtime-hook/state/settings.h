/*
 * What the hook learns at load. By the time of a crash the program may have changed directory,
 * cleared its environment or overwritten it, so everything is copied here first and never changes.
 */
#pragma once

#include <limits.h>
#include <stdbool.h>
#include <unistd.h>

#include "protocol/crash_context.h"
#include "protocol/options.h"

struct settings {
    struct options options;
    bool is_enabled;
    bool under_valgrind;
    const char *start_directory;               /* "" unless an option needs it */
    const char *hook_path;                     /* the real path of this library */
    const char *program_path;                  /* as it was executed */
    uint64_t stream_inodes[STDERR_FILENO + 1]; /* of stdout and stderr. dup2 changes them */
    struct crash_context context;              /* all that never changes */
};

extern struct settings settings;

/* `first_argument` may be NULL. */
void settings_load(const char *first_argument, char *const *environment);

/* What SANDBOX_VARIABLE says, or 0. */
uint64_t settings_deadly_calls_in(char *const *environment);
