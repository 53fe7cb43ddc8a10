#include "backtracer/daemon/server.h"

#include <bsd/string.h>
#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <sys/wait.h>

#include "backtracer/daemon/worker.h"

enum {
    QUEUE_LENGTH = 4096,
    RETRY_MS = 20,
    KILL_GRACE_MS = 1000
};

/* Any user's process may crash. The directory's mode says who can reach the socket. */
static int bind_for_all(int listener, const struct sockaddr_un *address)
{
    mode_t previous = umask(0111);
    int error = bind(listener, (const struct sockaddr *)address, sizeof *address) == 0 ? 0 : errno;
    umask(previous);
    return error;
}

/* Returns NULL if the path held the socket of a daemon that is gone, and is free now. */
static const char *remove_if_stale(const struct sockaddr_un *address)
{
    struct stat status;
    if (lstat(address->sun_path, &status) != 0 || !S_ISSOCK(status.st_mode))
        return "something other than a socket is there";
    AUTO_CLOSE int probe = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (connect(probe, (const struct sockaddr *)address, sizeof *address) == 0 ||
        errno != ECONNREFUSED)
        return "another process is serving there";
    return unlink(address->sun_path) == 0 ? NULL : strerror(errno);
}

static const char *listen_on(struct daemon *daemon, const char *path)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    if (strlcpy(address.sun_path, path, sizeof address.sun_path) >= sizeof address.sun_path)
        return "a socket's path may have at most 107 bytes";
    daemon->listener = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    int error = daemon->listener < 0 ? errno : bind_for_all(daemon->listener, &address);
    if (error == EADDRINUSE) {
        const char *obstacle = remove_if_stale(&address);
        if (obstacle)
            return obstacle;
        error = bind_for_all(daemon->listener, &address);
    }
    struct stat status;
    if (error || listen(daemon->listener, QUEUE_LENGTH) != 0 || stat(path, &status) != 0)
        return strerror(error ? error : errno);
    daemon->socket_inode = status.st_ino;
    return NULL;
}

bool daemon_init(struct daemon *daemon, const struct options *options, struct buffer *problem)
{
    *daemon = (struct daemon){.options = options, .listener = -1};
    sigset_t watched;
    sigemptyset(&watched);
    sigaddset(&watched, SIGTERM);
    sigaddset(&watched, SIGINT);
    sigaddset(&watched, SIGCHLD);
    pthread_sigmask(SIG_BLOCK, &watched, NULL);
    signal(SIGCHLD, SIG_DFL);
    signal(SIGPIPE, SIG_IGN);
    daemon->signals = signalfd(-1, &watched, SFD_CLOEXEC);

    const char *why = daemon->signals < 0 ? strerror(errno) : listen_on(daemon, options->socket);
    if (why)
        buffer_format(problem, "cannot listen on %s: %s", options->socket, why);
    return !why;
}

/* A client that we cannot take sees the connection close, and starts a backtracer of its own. */
static void accept_client(struct daemon *daemon)
{
    AUTO_CLOSE int client = accept4(daemon->listener, NULL, NULL, SOCK_CLOEXEC);
    if (client < 0) {
        if (errno != EAGAIN)
            poll(NULL, 0, RETRY_MS);
        return;
    }
    pid_t parent = getpid();
    pid_t worker = fork();
    if (worker == 0) {
        close(daemon->listener);
        close(daemon->signals);
        daemon_worker_run(client, daemon->options, parent);
    }
    int64_t allowed_ms = daemon->options->deadline_ms;
    if (allowed_ms != OPTION_UNLIMITED)
        allowed_ms += KILL_GRACE_MS;
    if (worker > 0)
        daemon->workers[daemon->worker_count++] =
            (struct daemon_worker){worker, deadline_after(monotonic_ns(), allowed_ms)};
}

/* Not every child is a worker: we inherit some across exec, and orphans as PID 1. */
static void reap(struct daemon *daemon)
{
    for (pid_t child; (child = waitpid(-1, NULL, WNOHANG)) > 0;) {
        for (size_t i = 0; i < daemon->worker_count; i++) {
            if (daemon->workers[i].pid == child)
                daemon->workers[i] = daemon->workers[--daemon->worker_count];
        }
    }
}

/* A stopped worker would not hear an alarm of its own. Returns when the next one is due. */
static struct deadline kill_overdue(struct daemon *daemon)
{
    struct deadline next = DEADLINE_NEVER;
    for (size_t i = 0; i < daemon->worker_count; i++) {
        struct daemon_worker *worker = &daemon->workers[i];
        if (deadline_passed(worker->kill_at)) {
            kill(worker->pid, SIGKILL);
            worker->kill_at = DEADLINE_NEVER;
        }
        next.at_ns = MIN(next.at_ns, worker->kill_at.at_ns);
    }
    return next;
}

static void stop_listening(struct daemon *daemon)
{
    /* A successor may have put its own socket there. */
    struct stat status;
    if (stat(daemon->options->socket, &status) == 0 && status.st_ino == daemon->socket_inode)
        unlink(daemon->options->socket);
    close(take_fd(&daemon->listener));
}

static void take_signal(struct daemon *daemon)
{
    struct signalfd_siginfo arrived;
    if (read(daemon->signals, &arrived, sizeof arrived) <= 0)
        return;
    if (arrived.ssi_signo == SIGCHLD)
        reap(daemon);
    else if (daemon->listener >= 0)
        stop_listening(daemon);
}

void daemon_run(struct daemon *daemon)
{
    while (daemon->listener >= 0 || daemon->worker_count) {
        struct pollfd watches[] = {{daemon->signals, POLLIN}, {daemon->listener, POLLIN}};
        poll(watches, daemon->worker_count < DAEMON_WORKERS_MAX ? 2 : 1,
             deadline_poll_timeout(kill_overdue(daemon)));
        if (watches[0].revents)
            take_signal(daemon);
        else if (watches[1].revents)
            accept_client(daemon);
    }
    close(daemon->signals);
}
