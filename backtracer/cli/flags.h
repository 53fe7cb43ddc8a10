/*
 * Options as a command takes them: --KEY=VALUE or --KEY VALUE, for any key in the option table
 * that the command lists. A VALUE that stands apart is never another flag, and that of a yes-or-no
 * option is never a number or the program to run. A flag that is wrong ends the program with
 * status 2.
 */
#pragma once

#include "backtracer/base/arena.h"
#include "backtracer/base/buffer.h"
#include "backtracer/cli/command.h"
#include "protocol/option_parser.h"

struct flags {
    const struct command *command;
    struct options options;                /* with absolute paths */
    struct buffer text;                    /* the same as a value for INQUEST */
    const char *own_values[OWN_FLAGS_MAX]; /* of the command's own flags, or NULL */
    const char *numbered; /* the KEY of a "--KEY 1" that left the command no argument */
    struct arena arena;
};

void flags_init(struct flags *flags, const struct command *command);
void flags_deinit(struct flags *flags);

/* Takes the options in INQUEST, for flags to be laid over. */
void flags_inherit(struct flags *flags);

/*
 * Takes flags up to "--" or the first argument that is not one, and returns what is left. With
 * --help, it prints the command's help and exits.
 */
char **flags_take(struct flags *flags, char **arguments);

/* The same, for a command whose flags may also follow its other arguments. */
char **flags_take_all(struct flags *flags, char **arguments);

/* Puts the default debug-dir after the given ones, unless the value is empty. Warns of a typo. */
void flags_add_default_debug_dir(struct flags *flags);

/* Complains, points to the help and exits with status 2. */
PRINTF_LIKE(2) _Noreturn void flags_refuse(const struct flags *flags, const char *format, ...);
