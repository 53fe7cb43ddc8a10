/* inquest run: becomes the program, with the hook preloaded, or else its supervisor. */
#include <errno.h>
#include <string.h>

#include "backtracer/base/options/option_help.h"
#include "backtracer/cli/alarm/alarm.h"
#include "backtracer/cli/doctor/setup_checks.h"
#include "backtracer/cli/flags.h"
#include "backtracer/cli/preload.h"
#include "backtracer/cli/run/destinations.h"
#include "backtracer/cli/run/obstacle.h"
#include "backtracer/cli/run/supervisor.h"

/* As env(1) and the shells have them. */
enum {
    EXIT_OUR_FAILURE = 125,
    EXIT_CANNOT_EXECUTE = 126,
    EXIT_NOT_FOUND = 127
};

static const char *hint_for(const char *missing)
{
    if (strchr(missing, '='))
        return "; options are written --KEY=VALUE, and variables go before 'inquest'";
    if (!strchr(missing, '/') && access(missing, X_OK) == 0)
        return "; put ./ before a program in this directory";
    return "";
}

struct launch {
    struct flags *flags;
    char **program;
};

/* In the process that will become the program, before anything traces it. */
static void prepare(void *argument)
{
    alarm_start(((struct launch *)argument)->flags,
                (struct alarm_outlet){destinations_prepare, destinations_deliver});
}

static int execute(void *argument)
{
    char **program = ((struct launch *)argument)->program;
    execvp(*program, program);
    int error = errno;
    complain("cannot run %s: %s%s", *program, strerror(error),
             error == ENOENT ? hint_for(*program) : "");
    return error == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_EXECUTE;
}

static int run(char **arguments)
{
    CLEANUP(flags_deinit) struct flags flags;
    flags_init(&flags, &run_command);
    flags_inherit(&flags);
    char **program = flags_take(&flags, arguments);
    if (!*program)
        flags_refuse(&flags, "no program to run");
    const char *unfit = option_help_unfit_format(&flags.options);
    if (unfit)
        flags_refuse(&flags, "%s", unfit);
    if (flags.text.length >= OPTIONS_TEXT_MAX)
        flags_refuse(&flags, "the options are longer than %d bytes", OPTIONS_TEXT_MAX - 1);
    bool is_musl = obstacle_is_musl(*program);
    if ((flags.options.track_allocations && !preload_recorder(is_musl)) ||
        !preload_hook(buffer_text(&flags.text), is_musl))
        return EXIT_OUR_FAILURE;

    setup_warn(&flags.options);
    if (flags.options.track_allocations)
        obstacle_warn_of_recording(*program);
    struct launch launch = {&flags, program};
    if (flags.options.supervise) {
        AUTO_FREE char *obstacle = obstacle_to_tracing(*program);
        supervisor_run(&flags.options,
                       &(struct supervised){*program, obstacle, prepare, execute, &launch});
        return EXIT_OUR_FAILURE;
    }
    obstacle_warn(*program, true);
    prepare(&launch);
    return execute(&launch);
}

const struct command run_command = {
    .name = "run",
    .arguments = "[--KEY=VALUE]... [--] PROGRAM [ARG...]",
    .summary = "run a program, and report if it crashes",
    .description =
        "Runs PROGRAM with the hook preloaded. If it or one of its children crashes, the\n"
        "cause and every thread's stack go to stderr, and it dies as it would have.\n"
        "Flags are laid over the options in INQUEST.\n"
        "With --supervise, static programs, Go's panics and OOM kills get a report too.\n"
        "With --track-allocations, 'inquest heap' says who allocated what, on any allocator.\n",
    .ends_with_program = true,
    .run = run,
};
