/* inquest dump: the stacks of live processes, by ptrace or else from its hook. */
#include <bsd/stdlib.h>
#include <bsd/string.h>
#include <errno.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "backtracer/base/alloc.h"
#include "backtracer/cli/display.h"
#include "backtracer/cli/dump/inquiry.h"
#include "backtracer/cli/flags.h"
#include "backtracer/report/view.h"
#include "backtracer/target/proc/tasks.h"

static bool follows_a_report;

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
    display_report(report, &inquiry->needs, follows_a_report);
    return NULL;
}

static bool dump_one(struct flags *flags, pid_t pid)
{
    struct inquiry inquiry = {
        pid, preset_resolve(&flags->options, flags->options.format, isatty(STDOUT_FILENO)),
        .show = show};
    inquiry.needs.threads = THREADS_ALL;
    const char *selector = selector_for(flags, pid);
    strlcpy(inquiry.request.thread, selector ? selector : "", sizeof inquiry.request.thread);
    AUTO_BUFFER struct buffer problem = {0};
    if (inquiry_run(&inquiry, &problem))
        return true;
    complain("cannot dump process %d: %s", pid, buffer_text(&problem));
    return false;
}

/*
 * A dump lowers our limits, takes on its process's HOME, and may leave a thread stuck in a trace.
 * None of that may reach the next one. Returns the wait status.
 */
static int dump_apart(struct flags *flags, pid_t pid)
{
    pid_t parent = getpid();
    pid_t child = fork();
    if (child == 0) {
        prctl(PR_SET_PDEATHSIG, SIGTERM);
        _exit(getppid() == parent && dump_one(flags, pid) ? EXIT_SUCCESS : EXIT_FAILURE);
    }
    int status = W_EXITCODE(EXIT_FAILURE, 0);
    if (child < 0 || waitpid(child, &status, 0) < 0)
        complain("cannot dump process %d: %s", pid, strerror(errno));
    else if (WIFSIGNALED(status) && WTERMSIG(status) != SIGPIPE)
        complain("cannot dump process %d: the attempt died of signal %d", pid, WTERMSIG(status));
    return status;
}

static bool is_among(const pid_t *pids, size_t count, pid_t pid)
{
    while (count && pids[count - 1] != pid)
        count--;
    return count;
}

static int dump(char **arguments)
{
    CLEANUP(flags_deinit) struct flags flags;
    flags_init(&flags, &dump_command);
    arguments = flags_take_all(&flags, arguments);
    if (!*arguments)
        flags_refuse(&flags, "no process id");
    AUTO_FREE pid_t *pids = NULL;
    size_t count = 0, capacity = 0;
    for (; *arguments; arguments++) {
        pid_t pid = inquiry_parse_pid(&flags, *arguments);
        pids = alloc_grow(pids, &capacity, count + 1, sizeof pid);
        if (!is_among(pids, count, pid))
            pids[count++] = pid;
    }
    flags_add_default_debug_dir(&flags);
    if (count == 1)
        return dump_one(&flags, *pids) ? EXIT_SUCCESS : EXIT_FAILURE;

    signal(SIGCHLD, SIG_DFL); /* if it came to us ignored, there would be no status */
    int result = EXIT_SUCCESS;
    for (size_t i = 0; i < count; i++) {
        int status = dump_apart(&flags, pids[i]);
        follows_a_report |= !status;
        result = status ? EXIT_FAILURE : result;
        if (WIFSIGNALED(status) && WTERMSIG(status) == SIGPIPE)
            break; /* nobody reads on, so no more processes need be stopped */
    }
    return result;
}

const struct command dump_command = {
    .name = "dump",
    .writes_tracker_formats = true,
    .arguments = "[--KEY=VALUE]... [--thread=TID|NAME|main] PID...",
    .summary = "show the stacks of live processes",
    .description =
        "Shows every thread's stack, or those that --thread picks, and what each is blocked on.\n"
        "A process stops only while its stacks are read. It is traced if the system permits;\n"
        "otherwise it must run under the hook. Several are dumped in turn, each with its own\n"
        "deadline, and the status is 1 if any of them fails.\n",
    .options =
        (const char *const[]){
            "deadline", "max-memory", "format",     "prefix", "preset",  "registers", "images",
            "source",   "color",      "sanitize",   "limit",  "top",     "unwind",    "symbolicate",
            "demangle", "debug-dir",  "debuginfod", "cache",  "scripts", "variables", NULL},
    .own_flags = {"thread"},
    .run = dump,
};
