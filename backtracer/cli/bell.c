#include "backtracer/cli/bell.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/random.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/un.h>

#include "protocol/dump_request.h"
#include "protocol/signal_names.h"

enum {
    BACKLOG = 16
};

/* Each network namespace has a net/unix of its own, which unlike ns/net anyone may look at. */
static bool is_in_other_network(const struct task *task)
{
    AUTO_CLOSE int fd = task_open(task, "net/unix", O_PATH);
    struct stat ours, theirs;
    return fd >= 0 && fstat(fd, &theirs) == 0 && stat("/proc/self/net/unix", &ours) == 0 &&
           ours.st_ino != theirs.st_ino;
}

/* A socket stays in the namespace where it was made, so we need not. */
static int make_socket(const struct task *task, struct buffer *problem)
{
    bool must_move = is_in_other_network(task);
    AUTO_CLOSE int home = must_move ? open("/proc/self/ns/net", O_RDONLY | O_CLOEXEC) : -1;
    AUTO_CLOSE int away = must_move ? task_open(task, "ns/net", O_RDONLY) : -1;
    if (must_move && (away < 0 || setns(away, CLONE_NEWNET) != 0)) {
        buffer_format(problem,
                      "it is in another network namespace, which we cannot enter (%s); run this "
                      "command inside its container",
                      strerror(errno));
        return -1;
    }
    int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd < 0)
        buffer_format(problem, "cannot make a socket: %s", strerror(errno));
    if (must_move)
        setns(home, CLONE_NEWNET);
    return fd;
}

bool bell_init(struct bell *bell, const struct task *task, struct buffer *problem)
{
    *bell = (struct bell){.listener = make_socket(task, problem)};
    if (bell->listener < 0)
        return false;
    if (getrandom(&bell->nonce, sizeof bell->nonce, 0) < 0) {
        buffer_format(problem, "cannot get a random number: %s", strerror(errno));
        return false;
    }
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    int length = snprintf(address.sun_path + 1, sizeof address.sun_path - 1,
                          BELL_SOCKET_PREFIX "%" PRIx64, bell->nonce);
    socklen_t size = offsetof(struct sockaddr_un, sun_path) + 1 + length;
    if (bind(bell->listener, (struct sockaddr *)&address, size) == 0 &&
        listen(bell->listener, BACKLOG) == 0)
        return true;
    buffer_format(problem, "cannot listen on a socket: %s", strerror(errno));
    return false;
}

void bell_deinit(struct bell *bell)
{
    close_fd_at(&bell->listener);
}

/* It shows the signals that it waits for as unblocked, and would hand ours to the program. */
static bool is_in_sigwait(const struct task *task)
{
    AUTO_BUFFER struct buffer text = {0};
    if (task_read_file(task, "syscall", &text) == 0)
        return strtol(buffer_text(&text), NULL, 10) == SYS_rt_sigtimedwait;
    task_read_file(task, "wchan", &text); /* which Yama does not hide */
    return strstr(buffer_text(&text), "sigtimedwait");
}

static bool can_hear(const struct task *task, int signal)
{
    if (!(task->caught & ~task->blocked & SIGNAL_BIT(signal)))
        return false;
    if (signal == SIGURG)
        return !is_in_sigwait(task);
    /*
     * libc lets no program wait for the spare signal. But a thread that has yet to take its signals
     * may be in an exec, after which this one would kill.
     */
    return task->state != 'D' && !(task->pending & ~task->blocked);
}

bool bell_ring(struct bell *bell, const struct tasks *tasks, int signal)
{
    siginfo_t info = {.si_signo = signal, .si_errno = BELL_TAG, .si_code = SI_QUEUE};
    info.si_pid = getpid();
    info.si_uid = getuid();
    info.si_value.sival_ptr = (void *)bell->nonce;
    for (size_t tried = 0; tried < tasks->count; tried++) {
        const struct task *task = &tasks->all[bell->turn++ % tasks->count];
        /* Read again, to leave an exec the least time in which to take the handler away. */
        struct task now;
        if (can_hear(task, signal) && task_read(&now, task->pid, task->tid) &&
            can_hear(&now, signal) &&
            syscall(SYS_rt_tgsigqueueinfo, task->pid, task->tid, signal, &info) == 0)
            return true;
    }
    return false;
}

int bell_accept(const struct bell *bell, pid_t pid)
{
    AUTO_CLOSE int fd = accept4(bell->listener, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
    struct ucred peer;
    socklen_t size = sizeof peer;
    if (fd < 0 || getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &size) != 0 || peer.pid != pid)
        return -1;
    return take_fd(&fd);
}
