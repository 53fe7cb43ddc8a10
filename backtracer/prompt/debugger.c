#include "backtracer/prompt/debugger.h"

#include <errno.h>
#include <signal.h>
#include <spawn.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/wait.h>

#include "backtracer/base/alloc.h"
#include "backtracer/target/environment.h"
#include "backtracer/target/procfs.h"

/* Tried in a child: a seccomp filter may kill for ptrace, and the child's exit detaches it. */
static bool may_attach(struct target *target, struct buffer *problem)
{
    pid_t child = fork();
    if (child == 0)
        _exit(ptrace(PTRACE_SEIZE, target->event.tid, NULL, NULL) == 0 ? 0 : errno);
    int status = 0;
    if (child < 0 || waitpid(child, &status, 0) < 0) {
        buffer_format(problem, "Cannot start gdb: %s.\n", strerror(errno));
        return false;
    }
    if (status == 0)
        return true;

    pid_t tracer = procfs_status(target).tracer;
    buffer_add(problem, "gdb may not attach: ");
    if (WIFSIGNALED(status))
        buffer_add(problem, "a seccomp filter forbids ptrace.\n");
    else if (tracer)
        buffer_format(problem, "pid %d is already tracing the process.\n", tracer);
    else if (yama_scope() > 1)
        buffer_format(problem, "kernel.yama.ptrace_scope is %d.\n", yama_scope());
    else
        buffer_format(problem,
                      "ptrace: %s. The process may have changed its user, or be under a "
                      "security policy.\n",
                      strerror(WEXITSTATUS(status)));
    return false;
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
    /* Ours is empty. The whole of the program's would put gdb under the hook, and its libraries. */
    environment_adopt(terminal->target, (const char *const[]){"PATH", "HOME", "TERM", "LANG",
                                                              "LC_ALL", "SHELL", NULL});
    terminal_set_mode(terminal, TERMINAL_LENT);
    pid_t gdb;
    int error = start_gdb(&gdb, terminal->fd, terminal->target->event.tid);
    if (error)
        buffer_format(problem, "Cannot start gdb: %s.\n",
                      error == ENOENT ? "it is not on the program's PATH" : strerror(error));
    else
        waitpid(gdb, NULL, 0);
    terminal_set_mode(terminal, TERMINAL_LINES);
}
