/* The subcommands of `inquest`, and what they share. */
#pragma once

#include <stdbool.h>

#include "backtracer/base/macros.h"

enum {
    EXIT_USAGE = 2,
    OWN_FLAGS_MAX = 6
};

struct command {
    const char *name;
    const char *arguments; /* for its usage line */
    const char *summary;   /* for the list of commands */
    const char *description;
    /*
     * The options that it takes, as "key", or as "key=value" where it has a default of its own.
     * The list ends with NULL. No list at all means every option.
     */
    const char *const *options;
    const char *own_flags[OWN_FLAGS_MAX]; /* the keys of more flags, which are no options */
    bool ends_with_program;               /* which may be called "true" or "yes" */
    bool writes_tracker_formats;
    /* `arguments` are those after its name, ending with NULL. Returns the exit status. */
    int (*run)(char **arguments);
};

extern const struct command run_command;
extern const struct command doctor_command;
extern const struct command show_command;
extern const struct command triage_command;
extern const struct command send_command;
extern const struct command serve_command;
extern const struct command dump_command;
extern const struct command core_command;
extern const struct command heap_command;
extern const struct command index_command;

/* Prints "inquest: ..." and a newline on stderr. What is not safe for a terminal is escaped. */
PRINTF_LIKE(1) void complain(const char *format, ...);

/* The real path of a file in our own installation, such as "lib/libinquest.so". To be freed. */
char *installed_path(const char *relative);
