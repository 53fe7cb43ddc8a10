#include "runtime-hook/sys/sys.h"

#include <fcntl.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/socket.h>

#include "runtime-hook/sys/sandbox.h"

/* musl comes without the kernel's headers. */
enum {
    FUTEX_WAIT_PRIVATE = 128,
    FUTEX_WAKE_PRIVATE = 129,
    CLOCK_TID_SHIFT = 3
};

static int32_t remembered_pid;

long sys_call(const struct system_call *call)
{
    return sandbox_kills(call) ? -ENOSYS : arch_syscall(call);
}

long sys_call_5(long number, long a, long b, long c, long d, long e)
{
    return sys_call(&(struct system_call){number, {a, b, c, d, e}});
}

long sys_call_4(long number, long a, long b, long c, long d)
{
    return sys_call_5(number, a, b, c, d, 0);
}

long sys_call_3(long number, long a, long b, long c)
{
    return sys_call_4(number, a, b, c, 0);
}

long sys_call_2(long number, long a, long b)
{
    return sys_call_3(number, a, b, 0);
}

long sys_call_1(long number, long a)
{
    return sys_call_2(number, a, 0);
}

long sys_clone(long flags, void *stack_top, void (*child)(void *), void *argument)
{
    return sandbox_kills(&(struct system_call){SYS_clone, {flags, (long)stack_top}})
               ? -ENOSYS
               : arch_clone(flags, stack_top, child, argument);
}

void *sys_map(size_t size, int protection, int flags)
{
    long start = SYS(mmap, NULL, size, protection, MAP_PRIVATE | MAP_ANONYMOUS | flags, -1);
    return start < 0 ? NULL : (void *)start;
}

__attribute__((noinline)) void *sys_map_zeros(size_t size)
{
    return sys_map(size, PROT_READ | PROT_WRITE, 0);
}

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
    if (action && action->handler && !sandbox_lets_handlers_return())
        return -ENOSYS;
    return SYS(rt_sigaction, number, action, previous, sizeof action->mask);
}

bool sys_set_handler(int number, signal_handler *handler, unsigned long flags)
{
    struct sys_action action = sys_action_for(handler, flags);
    return sys_sigaction(number, &action, NULL) == 0;
}

signal_handler *sys_handler_of(int number)
{
    struct sys_action found = {(signal_handler *)(uintptr_t)SIG_ERR};
    sys_sigaction(number, NULL, &found);
    return found.handler;
}

long sys_sigprocmask(int how, uint64_t mask, uint64_t *previous)
{
    return SYS(rt_sigprocmask, how, &mask, previous, sizeof mask);
}

int32_t sys_getpid(void)
{
    long pid = SYS(getpid, 0);
    return pid > 0 ? (int32_t)pid : remembered_pid;
}

void sys_remember_pid(void)
{
    remembered_pid = sys_getpid();
}

int32_t sys_gettid(void)
{
    long tid = SYS(gettid, 0);
    return tid > 0 ? (int32_t)tid : sys_cached_tid();
}

long sys_queue_again(const siginfo_t *info)
{
    return SYS(rt_tgsigqueueinfo, sys_getpid(), sys_gettid(), info->si_signo, info);
}

bool sys_thread_is_gone(int32_t tid)
{
    return SYS(tgkill, sys_getpid(), tid, 0) == -ESRCH;
}

/* The kernel's name for a thread's clock is ~tid, shifted. */
int32_t sys_cached_tid(void)
{
    clockid_t clock = -1;
    pthread_getcpuclockid(pthread_self(), &clock);
    return ~(clock >> CLOCK_TID_SHIFT);
}

__attribute__((noinline)) int sys_fail(int error)
{
    errno = error;
    return -1;
}

void sys_exit(int status)
{
    for (;;)
        arch_syscall(&(struct system_call){SYS_exit_group, {status}});
}

int64_t sys_clock(clockid_t clock)
{
    struct timespec now = {0};
    SYS(clock_gettime, clock, &now);
    return SECONDS(now.tv_sec) + now.tv_nsec;
}

int64_t sys_now(void)
{
    /* Where we may not read the clock, every wait must still come to an end. */
    static _Atomic int64_t latest_guess;
    int64_t now = sys_clock(CLOCK_MONOTONIC);
    const int64_t step = MILLISECONDS(1) / 10;
    return now ? now : atomic_fetch_add(&latest_guess, step) + step;
}

struct timespec *sys_timeout_until(int64_t until, struct timespec *storage)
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
        ready = SYS(ppoll, watches, count, sys_timeout_until(until, &storage), NULL, 0);
    while (ready == -EINTR && sys_clock(CLOCK_MONOTONIC)); /* or only the alarm tells the time */
    return ready > 0 || (ready == -ENOSYS && sys_now() < until);
}

bool sys_poll(int fd, short events, int64_t until)
{
    return sys_poll_all(&(struct pollfd){.fd = fd, .events = events}, 1, until);
}

void sys_sleep(int64_t duration)
{
    sys_poll_all(NULL, 0, sys_now() + duration);
}

void sys_futex_wait(_Atomic uint32_t *word, uint32_t value, int64_t until)
{
    struct timespec storage;
    SYS(futex, word, FUTEX_WAIT_PRIVATE, value, sys_timeout_until(until, &storage));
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
static long try_to_read(const void *word)
{
    return word ? SYS(rt_sigprocmask, -1, word, NULL, sizeof(uint64_t)) : -EFAULT;
}

bool sys_is_readable(const void *word)
{
    return try_to_read(word) == -EINVAL;
}

bool sys_is_unreadable(const void *word)
{
    return try_to_read(word) == -EFAULT;
}

__attribute__((noinline)) static void get_socket_option(int socket, int option, void *value,
                                                        socklen_t size)
{
    SYS(getsockopt, socket, SOL_SOCKET, option, value, &size);
}

int64_t sys_socket_option(int socket, int option)
{
    int64_t words[2] = {0};
    get_socket_option(socket, option, words, sizeof words);
    return words[0] | words[1];
}

struct ucred sys_peer(int socket)
{
    struct ucred peer;
    peer.pid = 0;
    peer.uid = (uid_t)-1;
    get_socket_option(socket, SO_PEERCRED, &peer, sizeof peer);
    return peer;
}
