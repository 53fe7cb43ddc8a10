#include "backtracer/symbols/child.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "backtracer/base/guard.h"

static pid_t fork_with(const int ends[2], int *fd)
{
    pid_t parent = getpid();
    pid_t pid = fork();
    if (pid == 0) {
        guard_forget_all();
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        if (getppid() != parent)
            _exit(1);
    }
    if (pid <= 0)
        close(ends[0]);
    if (pid != 0)
        close(ends[1]);
    *fd = pid == 0 ? ends[1] : ends[0];
    return pid;
}

pid_t child_fork(int *fd)
{
    int ends[2];
    return pipe2(ends, O_CLOEXEC) == 0 ? fork_with(ends, fd) : -1;
}

pid_t child_fork_with_socket(int *fd)
{
    int ends[2];
    return socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) == 0 ? fork_with(ends, fd) : -1;
}

void child_stop(pid_t pid)
{
    /* Where SIGCHLD is ignored, a child that has ended is gone, and its pid may be another's. */
    if (waitpid(pid, NULL, WNOHANG) == 0) {
        kill(pid, SIGKILL);
        TEMP_FAILURE_RETRY(waitpid(pid, NULL, 0));
    }
}
