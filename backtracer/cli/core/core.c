/* inquest core: a report from a core file. */
#include "backtracer/cli/core/post_mortem.h"
#include "backtracer/cli/display.h"
#include "backtracer/cli/flags.h"
#include "backtracer/report/view.h"

enum own_flag {
    FLAG_EXECUTABLE,
    FLAG_ROOT
};

static int core(char **arguments)
{
    CLEANUP(flags_deinit) struct flags flags;
    flags_init(&flags, &core_command);
    char **files = flags_take_all(&flags, arguments);
    if (!*files && isatty(STDIN_FILENO))
        flags_refuse(&flags, "no core file to read, and standard input is a terminal");
    if (*files && files[1])
        flags_refuse(&flags,
                     "unexpected argument '%s'; give one core file, and the program as "
                     "--executable=FILE",
                     files[1]);
    flags_add_default_debug_dir(&flags);

    CLEANUP(post_mortem_deinit)
    struct post_mortem examined = {*files ? *files : "-", flags.own_values[FLAG_EXECUTABLE],
                                   flags.own_values[FLAG_ROOT]};
    struct pipeline *pipeline = &examined.pipeline;
    AUTO_BUFFER struct buffer problem = {0};
    if (post_mortem_open(&examined, &flags.options, &problem)) {
        pipeline->needs =
            view_for(&pipeline->report, &pipeline->options, pipeline->options.format, STDOUT_FILENO)
                .options;
        const char *failure = post_mortem_run(&examined);
        if (!failure) {
            display_report(&pipeline->report, &pipeline->options, false);
            return EXIT_SUCCESS;
        }
        buffer_add(&problem, failure);
    }
    complain("cannot read %s: %s", post_mortem_name(&examined), buffer_text(&problem));
    return EXIT_FAILURE;
}

const struct command core_command = {
    .name = "core",
    .writes_tracker_formats = true,
    .arguments = "[--executable=FILE] [--root=DIR] [--KEY=VALUE]... FILE",
    .summary = "make a crash report from a core file",
    .description =
        "Reads a core from the kernel, gcore or core-to. It may be compressed, and '-' is\n"
        "standard input. Code comes only from files that have the build IDs in the core.\n"
        "\n"
        "  --executable=FILE  the program, if it is no longer at its path\n"
        "  --root=DIR         the files of the machine or container that it ran in\n",
    .options =
        (const char *const[]){"deadline=2m", "max-memory", "format",     "prefix",  "preset",
                              "threads",     "registers",  "images",     "source",  "color",
                              "sanitize",    "limit",      "top",        "unwind",  "symbolicate",
                              "demangle",    "debug-dir",  "debuginfod", "cache",   "scripts",
                              "variables",   "memory",     "heap",       "service", "release",
                              "environment", NULL},
    .own_flags = {[FLAG_EXECUTABLE] = "executable", [FLAG_ROOT] = "root"},
    .run = core,
};
