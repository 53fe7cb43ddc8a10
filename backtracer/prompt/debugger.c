#include "backtracer/prompt/debugger.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <spawn.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/wait.h>

#include "backtracer/base/alloc.h"
#include "backtracer/prompt/status.h"

enum {
    ENVIRONMENT_MAX = 4 << 20
};

static int yama_scope(void)
{
    AUTO_CLOSE int fd = open("/proc/sys/kernel/yama/ptrace_scope", O_RDONLY | O_CLOEXEC);
    char digit;
    return fd >= 0 && read(fd, &digit, 1) == 1 ? digit - '0' : 0;
}

/* Tried in a child: a seccomp filter may kill for ptrace, and the child's exit detaches it. */
static bool may_attach(struct target *target, struct buffer *problem)
{
    pid_t child = fork();
    if (child == 0)
        _exit(ptrace(PTRACE_SEIZE, target->context.tid, NULL, NULL) == 0 ? 0 : errno);
    int status = 0;
    if (child < 0 || waitpid(child, &status, 0) < 0) {
        buffer_format(problem, "Cannot start gdb: %s.\n", strerror(errno));
        return false;
    }
    if (status == 0)
        return true;

    uint64_t tracer = status_number(target, "TracerPid", 10);
    buffer_add(problem, "gdb may not attach: ");
    if (WIFSIGNALED(status))
        buffer_add(problem, "a seccomp filter forbids ptrace.\n");
    else if (tracer)
        buffer_format(problem, "pid %" PRIu64 " is already tracing the process.\n", tracer);
    else if (yama_scope() > 1)
        buffer_format(problem, "kernel.yama.ptrace_scope is %d.\n", yama_scope());
    else
        buffer_format(problem,
                      "ptrace: %s. The process may have changed its user, or be under a "
                      "security policy.\n",
                      strerror(WEXITSTATUS(status)));
    return false;
}

/* Ours is empty. The whole of the program's would put gdb under the hook, and its libraries. */
static void adopt_environment(struct target *target)
{
    static const char *const wanted[] = {"PATH", "HOME", "TERM", "LANG", "LC_ALL", "SHELL"};
    AUTO_BUFFER struct buffer block = {0};
    target_read_proc(target, "environ", &block, ENVIRONMENT_MAX);
    for (size_t at = 0; at < block.length;) {
        char *value = block.bytes + at;
        at += strlen(value) + 1;
        const char *name = strsep(&value, "=");
        for (size_t i = 0; value && i < COUNT_OF(wanted); i++) {
            if (strcmp(name, wanted[i]) == 0)
                setenv(name, value, true);
        }
    }
}

/* Given a thread's id, gdb attaches to its whole process and selects that thread. */
static int start_gdb(pid_t *gdb, int terminal, int32_t tid)
{
    posix_spawn_file_actions_t streams;
    posix_spawn_file_actions_init(&streams);
    for (int fd = 0; fd <= STDERR_FILENO; fd++)
        posix_spawn_file_actions_adddup2(&streams, terminal, fd);
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    sigset_t none;
    sigemptyset(&none);
    posix_spawnattr_setsigmask(&attributes, &none);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);

    AUTO_FREE char *attach = alloc_format("--pid=%d", tid);
    char *arguments[] = {(char[]){"gdb"}, (char[]){"--quiet"}, attach, NULL};
    int error = posix_spawnp(gdb, "gdb", &streams, &attributes, arguments, environ);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&streams);
    return error;
}

void debugger_run(const struct terminal *terminal, struct buffer *problem)
{
    if (!may_attach(terminal->target, problem))
        return;
    adopt_environment(terminal->target);
    terminal_set_mode(terminal, TERMINAL_LENT);
    pid_t gdb;
    int error = start_gdb(&gdb, terminal->fd, terminal->target->context.tid);
    if (error)
        buffer_format(problem, "Cannot start gdb: %s.\n",
                      error == ENOENT ? "it is not on the program's PATH" : strerror(error));
    else
        waitpid(gdb, NULL, 0);
    terminal_set_mode(terminal, TERMINAL_LINES);
}
