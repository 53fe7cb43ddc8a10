/*
 * sleepers MILLISECONDS CALL...: makes each call, which lasts that long, and prints its name, its
 * result, errno and how long it took. A single call is made by the only thread. With several, each
 * has a thread, and the main one lives until stdin ends. "list" names the calls.
 *
 * SIGUSR1 has a handler. A call with no timeout is ended by a child process.
 */
#include <errno.h>
#include <linux/aio_abi.h>
#include <linux/futex.h>
#include <poll.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/sem.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

static int ms;
static char big[1 << 20];

static struct timespec span(void)
{
    return (struct timespec){ms / 1000, ms % 1000 * 1000000L};
}

static struct timespec end_on(clockid_t clock)
{
    struct timespec end;
    clock_gettime(clock, &end);
    long ns = end.tv_nsec + span().tv_nsec;
    return (struct timespec){end.tv_sec + span().tv_sec + ns / 1000000000, ns % 1000000000};
}

#define SPAN (&(struct timespec[]){span()}[0])
#define END_ON(clock) (&(struct timespec[]){end_on(clock)}[0])
#define SHORT_SPAN (&(struct timeval){ms / 1000, ms % 1000 * 1000L})

/* Does the action in a child, once the time is up. */
#define LATER(action)                                                                              \
    if (fork() == 0) {                                                                             \
        prctl(PR_SET_PDEATHSIG, SIGKILL);                                                          \
        nanosleep(SPAN, NULL);                                                                     \
        (void)!(action);                                                                           \
        _exit(0);                                                                                  \
    }

struct place {
    pid_t pid, tid;
    int pipe[2], sockets[2], epoll;
    struct epoll_event event;
    sigset_t none, usr2;
    sem_t *semaphore;
};

static long drain(int fd)
{
    for (size_t left = sizeof big; left;)
        left -= (size_t)read(fd, big, left);
    return 0;
}

static long time_out(int socket, int option)
{
    return setsockopt(socket, SOL_SOCKET, option, SHORT_SPAN, sizeof(struct timeval));
}

static long wait_for_semaphore_set(void)
{
    int set = semget(IPC_PRIVATE, 1, 0600);
    long result = semtimedop(set, &(struct sembuf){0, -1, 0}, 1, SPAN);
    int error = errno;
    semctl(set, 0, IPC_RMID);
    errno = error;
    return result;
}

static long wait_for_aio(void)
{
    aio_context_t context = 0;
    syscall(SYS_io_setup, 1, &context);
    return syscall(SYS_io_getevents, context, 1, 1, &(struct io_event){0}, SPAN);
}

/* clang-format off */
#define CALLS(X)                                                                                   \
    X(nanosleep, , nanosleep(SPAN, NULL))                                                          \
    X(sleep_until, , clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, END_ON(CLOCK_MONOTONIC), 0))  \
    X(poll, , poll(NULL, 0, ms))                                                                   \
    X(poll_for_ever, LATER(write(at->pipe[1], "x", 1)),                                            \
      poll(&(struct pollfd){at->pipe[0], POLLIN}, 1, -1))                                          \
    X(ppoll, , ppoll(NULL, 0, SPAN, &at->none))                                                    \
    X(select, , select(0, NULL, NULL, NULL, SHORT_SPAN))                                           \
    X(epoll_wait, , epoll_wait(at->epoll, &at->event, 1, ms))                                      \
    X(epoll_pwait, , epoll_pwait(at->epoll, &at->event, 1, ms, &at->none))                         \
    X(epoll_for_ever, LATER(write(at->pipe[1], "x", 1)), epoll_wait(at->epoll, &at->event, 1, -1)) \
    X(epoll_pwait2, , syscall(SYS_epoll_pwait2, at->epoll, &at->event, 1, SPAN, NULL, 0))          \
    X(pause, LATER(tgkill(at->pid, at->tid, SIGUSR1)), pause())                                    \
    X(sigsuspend, LATER(tgkill(at->pid, at->tid, SIGUSR1)), sigsuspend(&at->none))                 \
    X(sigwaitinfo, LATER(tgkill(at->pid, at->tid, SIGUSR2)), sigwaitinfo(&at->usr2, NULL))         \
    X(sigtimedwait, , sigtimedwait(&at->usr2, NULL, SPAN))                                         \
    X(futex, , syscall(SYS_futex, &(int){0}, FUTEX_WAIT, 0, SPAN))                                 \
    X(sem_wait, LATER(sem_post(at->semaphore)), sem_wait(at->semaphore))                           \
    X(sem_timedwait, , sem_timedwait(at->semaphore, END_ON(CLOCK_REALTIME)))                       \
    X(semtimedop, , wait_for_semaphore_set())                                                      \
    X(io_getevents, , wait_for_aio())                                                              \
    X(waitpid, pid_t child = fork(); if (!child) _exit(nanosleep(SPAN, NULL)),                     \
      waitpid(child, NULL, 0) == child)                                                            \
    X(read_pipe, LATER(write(at->pipe[1], "x", 1)), read(at->pipe[0], big, 1))                     \
    X(read_socket, LATER(write(at->sockets[1], "x", 1)), read(at->sockets[0], big, 1))             \
    X(read_timeout, time_out(at->sockets[0], SO_RCVTIMEO), read(at->sockets[0], big, 1))           \
    X(receive_all, (void)!write(at->sockets[1], "x", 1); LATER(write(at->sockets[1], "y", 1)),     \
      recv(at->sockets[0], big, 2, MSG_WAITALL))                                                   \
    X(write_pipe, LATER(drain(at->pipe[0])), write(at->pipe[1], big, sizeof big))                  \
    X(send_socket, LATER(drain(at->sockets[0])), send(at->sockets[1], big, sizeof big, 0))

#define DEFINE(name, preparation, call)                                                            \
    __attribute__((noinline)) static long in_##name(struct place *at)                              \
    {                                                                                              \
        (void)at;                                                                                  \
        preparation;                                                                               \
        return call;                                                                               \
    }
#define LIST(name, preparation, call) {#name, in_##name},

CALLS(DEFINE)

static const struct call {
    const char *name;
    long (*make)(struct place *at);
} calls[] = {CALLS(LIST) {0}};
/* clang-format on */

static long now_ms(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

static void *measure(void *name)
{
    const struct call *call = calls;
    while (strcmp(call->name, name) != 0)
        call++;
    struct place at = {getpid(), gettid(), .epoll = epoll_create1(0)};
    sigaddset(&at.usr2, SIGUSR2);
    pthread_sigmask(SIG_BLOCK, &at.usr2, NULL);
    at.semaphore = mmap(NULL, sizeof(sem_t), PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (pipe(at.pipe) || socketpair(AF_UNIX, SOCK_STREAM, 0, at.sockets) ||
        sem_init(at.semaphore, 1, 0) ||
        epoll_ctl(at.epoll, EPOLL_CTL_ADD, at.pipe[0], &(struct epoll_event){EPOLLIN}))
        abort();
    prctl(PR_SET_NAME, name);
    long start = now_ms();
    long result = call->make(&at);
    int error = result < 0 ? errno : 0;
    dprintf(STDOUT_FILENO, "%s %ld %d %ld\n", call->name, result, error, now_ms() - start);
    return NULL;
}

static void do_nothing(int number)
{
    (void)number;
}

int main(int argc, char **argv)
{
    if (argc < 3) {
        for (const struct call *call = calls; call->name; call++)
            puts(call->name);
        return 0;
    }
    ms = (int)strtol(argv[1], NULL, 10);
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = do_nothing}, NULL);
    dprintf(STDOUT_FILENO, "ready\n");
    if (argc == 3)
        return measure(argv[2]) != NULL;
    pthread_t threads[sizeof calls / sizeof *calls];
    for (int i = 2; i < argc; i++)
        pthread_create(&threads[i - 2], NULL, measure, argv[i]);
    while (read(STDIN_FILENO, big, 1) > 0)
        continue;
    for (int i = 2; i < argc; i++)
        pthread_join(threads[i - 2], NULL);
}
