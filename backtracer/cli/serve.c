/* inquest serve: the backtracer as a resident daemon. */
#include "backtracer/cli/flags.h"
#include "backtracer/daemon/archive.h"
#include "backtracer/daemon/server.h"

static int serve(char **arguments)
{
    CLEANUP(flags_deinit) struct flags flags;
    flags_init(&flags, &serve_command);
    char **rest = flags_take(&flags, arguments);
    if (*rest)
        flags_refuse(&flags, "unexpected argument '%s'; the socket is given as --socket=PATH",
                     *rest);
    if (!*flags.options.socket)
        flags_refuse(&flags, "no --socket=PATH to listen on");

    const char *obstacle = archive_obstacle(&flags.options);
    if (obstacle) {
        complain("cannot keep copies in %s: %s", flags.options.json_to, obstacle);
        return EXIT_FAILURE;
    }

    struct daemon daemon;
    AUTO_BUFFER struct buffer problem = {0};
    if (!daemon_init(&daemon, &flags.options, &problem)) {
        complain("%s", problem.bytes);
        return EXIT_FAILURE;
    }
    complain("serving on %s", flags.options.socket);
    daemon_run(&daemon);
    return EXIT_SUCCESS;
}

const struct command serve_command = {
    .name = "serve",
    .arguments = "--socket=PATH [--KEY=VALUE]...",
    .summary = "be the backtracer for processes that cannot start their own",
    .description =
        "Listens on the socket until SIGTERM. A process whose INQUEST has socket=PATH hands\n"
        "its crash over, and gets the report on its own output. Symbols come from the\n"
        "options here, and --json-to keeps a copy of each report.\n",
    .options = (const char *const[]){"socket", "deadline=30s", "max-memory", "debug-dir", "cache",
                                     "debuginfod", "json-to", "keep", NULL},
    .run = serve,
};
