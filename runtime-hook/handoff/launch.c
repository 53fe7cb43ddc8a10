#include "runtime-hook/handoff/launch.h"

#include <fcntl.h>
#include <sched.h>
#include <stdalign.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "protocol/messages.h"
#include "protocol/signal_names.h"
#include "runtime-hook/handoff/server.h"
#include "runtime-hook/report/alarm.h"
#include "runtime-hook/report/output.h"
#include "runtime-hook/state/settings.h"
#include "runtime-hook/sys/files.h"
#include "runtime-hook/sys/line.h"
#include "runtime-hook/sys/sys.h"

enum {
    EXIT_CANNOT_EXEC = 127,
    CLOSE_LOOP_MAX = 64 * 1024,
};

/* The parts of the hook's path below the prefix: lib/libinquest.so has two. */
#ifndef HOOK_DEPTH
#define HOOK_DEPTH 2
#endif

static void find_backtracer(char *path, size_t capacity)
{
    if (*settings.options.backtracer) {
        output_resolve_path(path, capacity, settings.options.backtracer);
        return;
    }
    size_t length = line_print(path, capacity, "%s", settings.hook_path);
    for (int slashes = 0; length && slashes < HOOK_DEPTH;)
        slashes += path[--length] == '/';
    line_print(path + length, capacity - length, "/libexec/inquest/inquest-backtracer");
}

static bool check(struct launch *launch, long result, const char *failure)
{
    if (result < 0) {
        launch->error = result;
        launch->failure = failure;
    }
    return result >= 0;
}

bool launch_check_clone(struct launch *launch, long result)
{
    return check(launch, result, "cannot make a process for the backtracer: ");
}

bool launch_init(struct launch *launch, struct report *report, long clone_error)
{
    launch->context = &report->context;
    launch->kill_at = report->give_up_at;
    launch->has_stderr = report->has_stderr;
    launch->requester = report->context.flags & WIRE_FOR_REQUESTER ? report->output : -1;
    launch->failure = NULL;
    find_backtracer(launch->path, sizeof launch->path);
    if (!check(launch, report->spare_memory < BACKTRACER_MEMORY_MIN ? -ENOMEM : 0,
               "its cgroup has no room for the backtracer: ") ||
        !launch_check_clone(launch, clone_error) ||
        !check(launch, files_socket_pair(launch->ends),
               "cannot make a socket for the backtracer: "))
        return false;
    server_greet(launch->ends[0], report);
    return true;
}

void launch_close_from(int first)
{
    uint64_t limit = sys_raise_limit(RLIMIT_NOFILE);
    if (SYS(close_range, first, UINT32_MAX, 0) == 0)
        return;
    for (uint64_t fd = (uint64_t)first; fd < limit && fd < CLOSE_LOOP_MAX; fd++)
        files_close(fd);
}

/* Leaves the child stderr, for its own failures, and the server. */
static void arrange_descriptors(const struct launch *launch)
{
    if (launch->ends[1] == WIRE_SERVER_FD)
        SYS(fcntl, WIRE_SERVER_FD, F_SETFD, 0);
    else
        SYS(dup3, launch->ends[1], WIRE_SERVER_FD, 0);
    for (int fd = 0; fd < WIRE_SERVER_FD; fd++) {
        if (fd != STDERR_FILENO || !launch->has_stderr)
            files_close(fd);
    }
    launch_close_from(WIRE_SERVER_FD + 1);
}

static void run_child(void *argument)
{
    struct launch *launch = argument;
    SYS(prctl, PR_SET_PDEATHSIG, SIGKILL);
    /* While we have not exec'd, the parent cannot act: an exec that hangs must end itself. */
    alarm_kill_self_at(launch->kill_at);
    /* A core of the backtracer would take the place of the program's. */
    SYS(prlimit64, 0, RLIMIT_CORE, &(struct rlimit){0}, NULL);
    sys_raise_limit(RLIMIT_AS);
    sys_raise_limit(RLIMIT_DATA);
    arrange_descriptors(launch);

    char address[24];
    LINE_PRINT(address, "%x", (uintptr_t)launch->context);
    const char *arguments[] = {"inquest-backtracer", address, NULL};
    const char **environment = &arguments[2];
    check(launch, SYS(execve, launch->path, arguments, environment), "cannot run %s: ");
    sys_exit(EXIT_CANNOT_EXEC);
}

/* Not fork: it copies page tables for a tenth of a second in a large process, and takes locks. */
long launch_start(struct launch *launch)
{
    alignas(16) char stack[4 * 1024];
    sys_raise_limit(RLIMIT_NPROC);
    long child =
        sys_clone(CLONE_VM | CLONE_VFORK | SIGCHLD, stack + sizeof stack, run_child, launch);
    launch_check_clone(launch, child);
    return child;
}

/* A table of these ends with the number 0, whose format takes any other. */
struct phrase {
    uint8_t number;
    char format[39];
};

static const struct phrase error_phrases[] = {
    {ENOENT, "no such file"},
    {EACCES, "permission denied"},
    {EPERM, "not permitted"},
    {ENOSYS, "system call refused by seccomp"},
    {ENOEXEC, "not an executable"},
    {EAGAIN, "process limit reached"},
    {ENOMEM, "out of memory"},
    {EMFILE, "too many open files"},
    {0, "error %d"},
};

static const struct phrase exit_phrases[] = {
    {WIRE_EXIT_OUT_OF_MEMORY, "ran out of memory"},
    {WIRE_EXIT_MISMATCH, "speaks another version of the protocol"},
    {0, "exited with status %d"},
};

static void add_phrase(struct line *reason, const struct phrase *phrase, int64_t number)
{
    while (phrase->number && phrase->number != number)
        phrase++;
    line_format(reason, phrase->format, number);
}

bool launch_serve(struct launch *launch, struct report *report, bool has_started)
{
    files_close(launch->ends[1]);
    bool is_done = has_started && server_run(launch->ends[0], report);
    files_close(launch->ends[0]);
    return is_done;
}

void launch_explain(const struct launch *launch, int status, char reason[REASON_MAX])
{
    struct line line = {reason, 0, REASON_MAX};
    line_format(&line, launch->failure ? launch->failure : "the backtracer ",
                settings.options.sanitize ? "the backtracer" : launch->path);
    if (launch->failure)
        add_phrase(&line, error_phrases, -launch->error);
    else if (sys_now() >= launch->kill_at)
        line_format(&line, "missed the deadline");
    else if (status == STATUS_UNKNOWN)
        line_format(&line, "ended early");
    else if (WIFEXITED(status))
        add_phrase(&line, exit_phrases, WEXITSTATUS(status));
    else if (signal_name(WTERMSIG(status)))
        line_format(&line, "was killed by %s", signal_name(WTERMSIG(status)));
    else
        line_format(&line, "was killed by signal %d", (int64_t)WTERMSIG(status));
}
