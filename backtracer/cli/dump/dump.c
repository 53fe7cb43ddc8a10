/* inquest dump: the stacks of a live process, by ptrace or else from its hook. */
#include <bsd/stdlib.h>
#include <bsd/string.h>

#include "backtracer/cli/display.h"
#include "backtracer/cli/dump/inquiry.h"
#include "backtracer/cli/flags.h"
#include "backtracer/report/view.h"
#include "backtracer/target/proc/tasks.h"

/* A report numbers threads as their process does, which in a container is not as we do. */
static const char *selector_for(struct flags *flags, pid_t pid)
{
    const char *given = flags->own_values[0];
    struct task task;
    if (given && task_read(&task, pid, (pid_t)strtonum(given, 1, INT32_MAX, NULL)))
        return arena_format(&flags->arena, "%d", task.inner_tid);
    return given;
}

static const char *show(struct inquiry *inquiry, struct pipeline *pipeline)
{
    const struct report *report = &pipeline->report;
    if (pipeline->target && !report->thread_count)
        return *inquiry->request.thread ? "it has no such thread"
                                        : "it ended while it was being read";
    if (!pipeline->target)
        pipeline_add_symbols(pipeline, &inquiry->needs);
    display_report(report, &inquiry->needs, false);
    return NULL;
}

static int dump(char **arguments)
{
    CLEANUP(flags_deinit) struct flags flags;
    flags_init(&flags, &dump_command);
    pid_t pid = inquiry_take_pid(&flags, flags_take_all(&flags, arguments));
    flags_add_default_debug_dir(&flags);

    struct inquiry inquiry = {
        pid, preset_resolve(&flags.options, flags.options.format, isatty(STDOUT_FILENO)),
        .show = show};
    inquiry.needs.threads = THREADS_ALL;
    const char *selector = selector_for(&flags, pid);
    strlcpy(inquiry.request.thread, selector ? selector : "", sizeof inquiry.request.thread);
    AUTO_BUFFER struct buffer problem = {0};
    if (inquiry_run(&inquiry, &problem))
        return EXIT_SUCCESS;
    complain("cannot dump process %d: %s", pid, buffer_text(&problem));
    return EXIT_FAILURE;
}

const struct command dump_command = {
    .name = "dump",
    .arguments = "[--KEY=VALUE]... [--thread=TID|NAME|main] PID",
    .summary = "show the stacks of a live process",
    .description =
        "Shows every thread's stack, or those that --thread picks, and who waits for whose\n"
        "mutex. The process stops only while its stacks are read. It is traced if the system\n"
        "permits; otherwise it must run under the hook.\n",
    .options =
        (const char *const[]){
            "deadline", "max-memory", "format",     "prefix", "preset",  "registers", "images",
            "source",   "color",      "sanitize",   "limit",  "top",     "unwind",    "symbolicate",
            "demangle", "debug-dir",  "debuginfod", "cache",  "scripts", "variables", NULL},
    .own_flags = {"thread"},
    .run = dump,
};
