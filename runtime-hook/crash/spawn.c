#include "runtime-hook/crash/spawn.h"

#include <fcntl.h>
#include <sched.h>
#include <stdalign.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "protocol/messages.h"
#include "protocol/signal_names.h"
#include "runtime-hook/crash/backstop.h"
#include "runtime-hook/crash/files.h"
#include "runtime-hook/crash/output.h"
#include "runtime-hook/crash/server.h"
#include "runtime-hook/crash/sys.h"
#include "runtime-hook/settings.h"

enum {
    EXIT_CANNOT_EXEC = 127,
    CLOSE_LOOP_MAX = 64 * 1024,
    STATUS_UNKNOWN = -1,
};

#define KILL_PATIENCE MILLISECONDS(100)

/* Shared with the child until it execs. */
struct launch {
    const struct incident *incident;
    char path[PATH_MAX + 1];
    int socket;
    long exec_error;
};

static void find_backtracer(struct line *path)
{
    if (*settings.options.backtracer) {
        output_resolve_path(path, settings.options.backtracer);
        return;
    }
    line_format(path, "%s", settings.hook_path);
    for (int slashes = 0; path->length && slashes < 2;)
        slashes += path->bytes[--path->length] == '/';
    line_format(path, "/libexec/inquest/inquest-backtracer");
}

/* Leaves the child stderr, for its own failures, and the server. */
static void arrange_descriptors(int socket, bool has_stderr, uint64_t limit)
{
    if (socket == WIRE_SERVER_FD)
        SYS(fcntl, socket, F_SETFD, 0);
    else
        SYS(dup3, socket, WIRE_SERVER_FD, 0);
    for (int fd = 0; fd < WIRE_SERVER_FD; fd++) {
        if (fd != STDERR_FILENO || !has_stderr)
            SYS(close, fd);
    }
    if (SYS(close_range, WIRE_SERVER_FD + 1, UINT32_MAX, 0) == 0)
        return;
    for (uint64_t fd = WIRE_SERVER_FD + 1; fd < limit && fd < CLOSE_LOOP_MAX; fd++)
        SYS(close, fd);
}

static void run_child(void *argument)
{
    struct launch *launch = argument;
    const struct incident *incident = launch->incident;

    SYS(prctl, PR_SET_PDEATHSIG, SIGKILL);
    /* While we have not exec'd, the parent cannot act: an exec that hangs must end itself. */
    backstop_kill_self_at(incident->give_up_at);
    /* A core of the backtracer would take the place of the program's. */
    SYS(prlimit64, 0, RLIMIT_CORE, &(struct rlimit){0}, NULL);
    sys_raise_limit(RLIMIT_AS);
    sys_raise_limit(RLIMIT_DATA);
    arrange_descriptors(launch->socket, incident->has_stderr, sys_raise_limit(RLIMIT_NOFILE));

    char address[24];
    struct line line = LINE_IN(address);
    line_format(&line, "%x", (uintptr_t)&incident->context);
    const char *arguments[] = {"inquest-backtracer", address, NULL};
    const char *environment[] = {NULL};
    launch->exec_error = SYS(execve, launch->path, arguments, environment);
    sys_exit(EXIT_CANNOT_EXEC);
}

/* Not fork: it copies page tables for a tenth of a second in a large process, and takes locks. */
static long start_child(struct launch *launch)
{
    alignas(16) char stack[16 * 1024];
    sys_raise_limit(RLIMIT_NPROC);
    return arch_clone(CLONE_VM | CLONE_VFORK | SIGCHLD, stack + sizeof stack, run_child, launch);
}

/* The status is unknown where the program ignores SIGCHLD, and the kernel reaps for us. */
static int reap(long child, int64_t until)
{
    int status = STATUS_UNKNOWN;
    while (SYS(wait4, child, &status, __WALL, NULL) == -EINTR) {
        if (sys_now() >= until)
            SYS(kill, child, SIGKILL);
        if (sys_now() - KILL_PATIENCE >= until)
            break;
    }
    return status;
}

static void add_error(struct line *reason, long error)
{
    static const struct {
        uint8_t number;
        char text[31];
    } texts[] = {
        {ENOENT, "no such file"},       {EACCES, "permission denied"},
        {EPERM, "not permitted"},       {ENOSYS, "system call refused"},
        {ENOEXEC, "not an executable"}, {EAGAIN, "process limit reached"},
        {ENOMEM, "out of memory"},      {EMFILE, "too many open files"},
    };
    for (size_t i = 0; i < sizeof texts / sizeof *texts; i++) {
        if (texts[i].number == -error) {
            line_format(reason, ": %s", texts[i].text);
            return;
        }
    }
    line_format(reason, ": error %d", -error);
}

static void explain_end(struct line *reason, const struct launch *launch, bool late, int status)
{
    if (launch->exec_error) {
        line_format(reason, "cannot run %s",
                    settings.options.sanitize ? "the backtracer" : launch->path);
        add_error(reason, launch->exec_error);
        return;
    }
    line_format(reason, "the backtracer ");
    if (late)
        line_format(reason, "missed the deadline");
    else if (status == STATUS_UNKNOWN)
        line_format(reason, "ended early");
    else if (WIFSIGNALED(status) && signal_name(WTERMSIG(status)))
        line_format(reason, "was killed by %s", signal_name(WTERMSIG(status)));
    else if (WIFSIGNALED(status))
        line_format(reason, "was killed by signal %d", (int64_t)WTERMSIG(status));
    else if (WEXITSTATUS(status) == WIRE_EXIT_OUT_OF_MEMORY)
        line_format(reason, "ran out of memory");
    else if (WEXITSTATUS(status) == WIRE_EXIT_MISMATCH)
        line_format(reason, "speaks another version of the protocol");
    else
        line_format(reason, "exited with status %d", (int64_t)WEXITSTATUS(status));
}

bool spawn_backtracer(struct incident *incident, struct line *reason)
{
    struct launch launch = {.incident = incident};
    struct line path = LINE_IN(launch.path);
    find_backtracer(&path);

    int ends[2] = {-1, -1};
    long result = files_socket_pair(ends);
    if (result < 0) {
        line_format(reason, "cannot make a socket for the backtracer");
        add_error(reason, result);
        return false;
    }
    launch.socket = ends[1];
    long child = start_child(&launch);
    SYS(close, ends[1]);
    if (child < 0) {
        SYS(close, ends[0]);
        line_format(reason, "cannot make a process for the backtracer");
        add_error(reason, child);
        return false;
    }

    enum server_outcome outcome = server_run(ends[0], incident);
    SYS(close, ends[0]);
    int status = reap(child, incident->give_up_at);
    if (outcome != SERVER_REPORTED)
        explain_end(reason, &launch, sys_now() >= incident->give_up_at, status);
    return outcome == SERVER_REPORTED;
}
