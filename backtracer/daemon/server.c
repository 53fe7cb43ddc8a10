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

#include "backtracer/daemon/handler.h"

enum {
    QUEUE_LENGTH = 4096,
    RETRY_MS = 20,
    KILL_GRACE_MS = 1000,
    CLOSE_PATIENCE_US = 1000,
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
    clients_init(&daemon->clients);
    sigset_t watched;
    sigemptyset(&watched);
    sigaddset(&watched, SIGTERM);
    sigaddset(&watched, SIGINT);
    sigaddset(&watched, SIGCHLD);
    pthread_sigmask(SIG_SETMASK, &watched, NULL);
    signal(SIGCHLD, SIG_DFL);
    signal(SIGPIPE, SIG_IGN);
    daemon->signals = signalfd(-1, &watched, SFD_CLOEXEC);

    const char *why = daemon->signals < 0 ? strerror(errno) : listen_on(daemon, options->socket);
    if (why)
        buffer_format(problem, "cannot listen on %s: %s", options->socket, why);
    return !why;
}

static void do_nothing(int number)
{
    (void)number;
}

/*
 * A connection may hold descriptors that nobody has read, and the last close of a socket that
 * lingers waits for as long as its owner likes. A signal cuts that short.
 */
static void close_promptly(int fd)
{
    struct sigaction previous;
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = do_nothing}, &previous);
    ualarm(CLOSE_PATIENCE_US, CLOSE_PATIENCE_US);
    close(fd);
    ualarm(0, 0);
    sigaction(SIGALRM, &previous, NULL);
}

/* A client that we cannot take sees the connection close, and starts a backtracer of its own. */
static void accept_client(struct daemon *daemon)
{
    int connection = accept4(daemon->listener, NULL, NULL, SOCK_CLOEXEC);
    if (connection < 0) {
        if (errno != EAGAIN)
            poll(NULL, 0, RETRY_MS);
        return;
    }
    struct ucred peer = {.uid = (uid_t)-1};
    getsockopt(connection, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer});
    if (!clients_add(&daemon->clients, connection, peer.uid))
        close_promptly(connection);
}

static _Noreturn void become_handler(const struct daemon *daemon, const struct client *own,
                                     pid_t parent)
{
    const struct clients *clients = &daemon->clients;
    for (const struct client *at = clients->all; at < clients->all + clients->count; at++) {
        if (at != own && at->state == CLIENT_WAITING)
            close_promptly(at->connection);
    }
    close_promptly(daemon->listener);
    close(daemon->signals);
    daemon_handler_run(own->connection, daemon->options, parent);
}

static void serve(struct daemon *daemon, struct client *client)
{
    pid_t parent = getpid();
    client->handler = fork();
    if (client->handler == 0)
        become_handler(daemon, client, parent);
    close_promptly(client->connection);
    int64_t allowed_ms = daemon->options->deadline_ms;
    if (allowed_ms != OPTION_UNLIMITED)
        allowed_ms += KILL_GRACE_MS;
    client->state = CLIENT_SERVED;
    client->due = deadline_after(monotonic_ns(), allowed_ms);
    if (client->handler < 0)
        clients_remove(&daemon->clients, client);
}

/* Not every child is a handler: we inherit some across exec, and orphans as PID 1. */
static void reap(struct clients *clients)
{
    for (pid_t child; (child = waitpid(-1, NULL, WNOHANG)) > 0;) {
        for (size_t i = 0; i < clients->count; i++) {
            if (clients->all[i].handler == child)
                clients_remove(clients, &clients->all[i]);
        }
    }
}

/* A stopped handler would not hear an alarm of its own. */
static void kill_overdue(struct clients *clients)
{
    for (size_t i = 0; i < clients->count; i++) {
        struct client *client = &clients->all[i];
        if (client->state == CLIENT_SERVED && deadline_passed(client->due)) {
            kill(client->handler, SIGKILL);
            client->state = CLIENT_KILLED;
            client->due = deadline_after(monotonic_ns(), KILL_GRACE_MS);
        } else if (client->state == CLIENT_KILLED && deadline_passed(client->due)) {
            client->state = CLIENT_STUCK;
            client->due = DEADLINE_NEVER;
        }
    }
}

static struct deadline next_due(const struct clients *clients)
{
    struct deadline next = DEADLINE_NEVER;
    for (size_t i = 0; i < clients->count; i++)
        next.at_ns = MIN(next.at_ns, clients->all[i].due.at_ns);
    return next;
}

static void stop_listening(struct daemon *daemon)
{
    /* A successor may have put its own socket there. */
    struct stat status;
    if (stat(daemon->options->socket, &status) == 0 && status.st_ino == daemon->socket_inode)
        unlink(daemon->options->socket);
    close_promptly(take_fd(&daemon->listener));
    struct clients *clients = &daemon->clients;
    for (size_t i = clients->count; i-- > 0;) {
        if (clients->all[i].state == CLIENT_WAITING) {
            close_promptly(clients->all[i].connection);
            clients_remove(clients, &clients->all[i]);
        }
    }
}

static void take_signal(struct daemon *daemon)
{
    struct signalfd_siginfo arrived;
    if (read(daemon->signals, &arrived, sizeof arrived) <= 0)
        return;
    if (arrived.ssi_signo == SIGCHLD)
        reap(&daemon->clients);
    else if (daemon->listener >= 0)
        stop_listening(daemon);
}

void daemon_run(struct daemon *daemon)
{
    struct clients *clients = &daemon->clients;
    for (;;) {
        kill_overdue(clients);
        for (struct client *next; (next = clients_next(clients));)
            serve(daemon, next);
        if (daemon->listener < 0 && !clients_count_in(clients, CLIENT_SERVED) &&
            !clients_count_in(clients, CLIENT_KILLED))
            break;
        struct pollfd watches[] = {{daemon->signals, POLLIN}, {daemon->listener, POLLIN}};
        poll(watches, COUNT_OF(watches), deadline_poll_timeout(next_due(clients)));
        if (watches[0].revents)
            take_signal(daemon);
        else if (watches[1].revents)
            accept_client(daemon);
    }
    close(daemon->signals);
    clients_deinit(clients);
}
