/* inquest show: finds JSON reports in a file or a log, adds symbols, and renders them. */
#include "backtracer/cli/display.h"
#include "backtracer/cli/flags.h"
#include "backtracer/cli/show/one_bug.h"
#include "backtracer/cli/stored/stored_reports.h"
#include "backtracer/input/path_search.h"

struct showing {
    const struct options *options;
    struct stored_reports *run;
    size_t reports; /* damaged ones too */
    bool failed;
};

static void on_damaged(void *argument, const struct report_origin *origin, const char *problem)
{
    struct showing *showing = argument;
    complain("%s: the report at line %zu %s", origin->file, origin->line, problem);
    showing->reports++;
    showing->failed = true;
}

static void on_found(void *argument, const struct report_origin *origin, struct json *tree)
{
    struct showing *showing = argument;
    CLEANUP(pipeline_deinit) struct pipeline pipeline;
    pipeline_init(&pipeline, NULL);
    const char *problem = stored_reports_open(showing->run, &pipeline, tree, origin->service);
    if (problem) {
        on_damaged(showing, origin, problem);
        return;
    }
    display_report(&pipeline.report, showing->options, showing->reports++ > 0);
}

static void on_searched(void *argument, const struct search_outcome *outcome)
{
    struct showing *showing = argument;
    if (outcome->problem) {
        complain("%s", outcome->problem);
        showing->failed = true;
    }
}

/* JSON that passes through loses nothing, unless a flag says so. */
static void keep_everything(struct options *options)
{
    if (options->format != FORMAT_JSON || options->preset != PRESET_AUTO)
        return;
    if (options->registers == REGISTERS_PRESET)
        options->registers = REGISTERS_ALL;
    if (options->images == IMAGES_PRESET)
        options->images = IMAGES_ALL;
}

static int show(char **arguments)
{
    CLEANUP(flags_deinit) struct flags flags;
    flags_init(&flags, &show_command);
    char **files = flags_take_all(&flags, arguments);
    if (!*files && isatty(STDIN_FILENO))
        flags_refuse(&flags, "no file to read, and standard input is a terminal");

    flags_add_default_debug_dir(&flags);
    keep_everything(&flags.options);
    CLEANUP(stored_reports_deinit) struct stored_reports run;
    stored_reports_init(&run, &flags.options);
    if (*flags.own_values)
        return one_bug_show(&run, *flags.own_values, files);
    struct showing showing = {&flags.options, &run};
    path_search(files, &(struct report_listener){on_found, on_damaged, .searched = on_searched,
                                                 .argument = &showing});
    return showing.failed ? EXIT_FAILURE : EXIT_SUCCESS;
}

const struct command show_command = {
    .name = "show",
    .writes_tracker_formats = true,
    .arguments = "[--fingerprint=PREFIX] [--KEY=VALUE]... [FILE|DIR]...",
    .summary = "find JSON reports in a file or a log, add symbols and render them",
    .description =
        "Reads each FILE and DIR, or standard input, and shows every JSON report. Frames that\n"
        "lack names or lines gain them, by build ID, from the files on this machine.\n"
        "\n"
        "  --fingerprint=PREFIX  only the reports of that row of 'inquest triage'; as text on a\n"
        "                        terminal, only the newest\n",
    /* Nobody is down while we work, and a report is cut no further than it was. */
    .options =
        (const char *const[]){"deadline=2m", "max-memory", "format", "prefix",      "preset",
                              "threads",     "registers",  "images", "source",      "color",
                              "sanitize",    "limit=none", "top",    "symbolicate", "demangle",
                              "debug-dir",   "debuginfod", "cache",  "scripts",     "variables=all",
                              NULL},
    .own_flags = {"fingerprint"},
    .run = show,
};
