#include "runtime-hook/crash/sys.h"

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/socket.h>

/* musl comes without the kernel's headers. */
enum {
    FUTEX_WAIT_PRIVATE = 128,
    FUTEX_WAKE_PRIVATE = 129
};

struct sys_action sys_action_for(signal_handler *handler, unsigned long flags)
{
    return (struct sys_action){
        .handler = handler,
        .flags = flags | SA_SIGINFO | KERNEL_SA_RESTORER,
        .restorer = arch_signal_return,
        .mask = ALL_SIGNALS,
    };
}

long sys_sigaction(int number, const struct sys_action *action, struct sys_action *previous)
{
    return SYS(rt_sigaction, number, action, previous, sizeof action->mask);
}

long sys_sigprocmask(int how, uint64_t mask, uint64_t *previous)
{
    return SYS(rt_sigprocmask, how, &mask, previous, sizeof mask);
}

int32_t sys_getpid(void)
{
    return (int32_t)SYS(getpid, 0);
}

int32_t sys_gettid(void)
{
    return (int32_t)SYS(gettid, 0);
}

void sys_exit(int status)
{
    for (;;)
        SYS(exit_group, status);
}

int64_t sys_clock(clockid_t clock)
{
    struct timespec now = {0};
    SYS(clock_gettime, clock, &now);
    return SECONDS(now.tv_sec) + now.tv_nsec;
}

int64_t sys_now(void)
{
    return sys_clock(CLOCK_MONOTONIC);
}

/* A relative timeout as the kernel takes it, which is NULL for none. */
static struct timespec *timeout_until(int64_t until, struct timespec *storage)
{
    if (until == NEVER)
        return NULL;
    int64_t left = until - sys_now();
    if (left < 0)
        left = 0;
    *storage = (struct timespec){left / SECONDS(1), left % SECONDS(1)};
    return storage;
}

bool sys_poll_all(struct pollfd *watches, unsigned count, int64_t until)
{
    struct timespec storage;
    long ready;
    do
        ready = SYS(ppoll, watches, count, timeout_until(until, &storage), NULL, 0);
    while (ready == -EINTR);
    return ready > 0;
}

bool sys_poll(int fd, short events, int64_t until)
{
    return sys_poll_all(&(struct pollfd){.fd = fd, .events = events}, 1, until);
}

void sys_sleep(int64_t until)
{
    sys_poll_all(NULL, 0, until);
}

void sys_futex_wait(_Atomic uint32_t *word, uint32_t value, int64_t until)
{
    struct timespec storage;
    SYS(futex, word, FUTEX_WAIT_PRIVATE, value, timeout_until(until, &storage));
}

void sys_futex_wake(_Atomic uint32_t *word)
{
    SYS(futex, word, FUTEX_WAKE_PRIVATE, INT32_MAX);
}

uint64_t sys_raise_limit(int resource)
{
    struct rlimit limit = {0};
    if (SYS(prlimit64, 0, resource, NULL, &limit) < 0 || limit.rlim_cur == limit.rlim_max)
        return limit.rlim_cur;
    struct rlimit raised = {limit.rlim_max, limit.rlim_max};
    return SYS(prlimit64, 0, resource, &raised, NULL) == 0 ? limit.rlim_max : limit.rlim_cur;
}

bool sys_fd_is_writable(int fd)
{
    long flags = SYS(fcntl, fd, F_GETFL);
    return flags >= 0 && (flags & O_ACCMODE) != O_RDONLY;
}

/* The kernel copies the set in before it notices that the operation makes no sense. */
bool sys_is_readable(const void *word)
{
    return word && SYS(rt_sigprocmask, -1, word, NULL, sizeof(uint64_t)) == -EINVAL;
}

uid_t sys_peer_uid(int socket)
{
    struct ucred peer = {.uid = (uid_t)-1};
    socklen_t size = sizeof peer;
    SYS(getsockopt, socket, SOL_SOCKET, SO_PEERCRED, &peer, &size);
    return peer.uid;
}
