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
    bool options_too_long;
    bool under_valgrind;
    const char *start_directory; /* "" unless an option needs it */
    const char *hook_path;       /* the real path of this library */
    const char *program_path;    /* as it was executed */
    struct wire_span environment;
    uint64_t stream_inodes[STDERR_FILENO + 1]; /* of stderr, and of stdout if it is the output */
    struct wire_span program_headers;
    uint64_t vdso;
    uint64_t executable_name;
};

extern struct settings settings;

/* `arguments` may be NULL. */
void settings_load(char *const *arguments, char *const *environment);

/* What SANDBOX_VARIABLE says, or 0. */
uint64_t settings_deadly_calls_in(char *const *environment);
