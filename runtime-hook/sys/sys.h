/*
 * System calls, made directly. libc's wrappers set errno, are cancellation points, refuse signal
 * 33, and may have been replaced by a sanitizer or by the program. Failure is a negative errno.
 *
 * A call that a seccomp filter would kill is not made, and fails with ENOSYS.
 */
#pragma once

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <time.h>

#include "runtime-hook/sys/arch.h"

/* SYS(close, fd). Arguments left out are 0, but there must be one. Six take sys_call(). */
#define SYS(name, ...) SYS_BY_COUNT(__VA_ARGS__, 5, 4, 3, 2, 1)(SYS_##name, __VA_ARGS__)
#define SYS_BY_COUNT(a, b, c, d, e, count, ...) SYS_WITH_##count
#define SYS_WITH_1(number, a) sys_call_1(number, (long)(a))
#define SYS_WITH_2(number, a, b) sys_call_2(number, (long)(a), (long)(b))
#define SYS_WITH_3(number, a, b, c) sys_call_3(number, (long)(a), (long)(b), (long)(c))
#define SYS_WITH_4(number, a, b, c, d)                                                             \
    sys_call_4(number, (long)(a), (long)(b), (long)(c), (long)(d))
#define SYS_WITH_5(number, a, b, c, d, e)                                                          \
    sys_call_5(number, (long)(a), (long)(b), (long)(c), (long)(d), (long)(e))

#define MILLISECONDS(count) ((int64_t)(count)*1000000)
#define SECONDS(count) (MILLISECONDS(count) * 1000)
#define NEVER INT64_MAX
#define ALL_SIGNALS UINT64_MAX

enum {
    KERNEL_SA_RESTORER = 0x04000000,
    SMALLEST_PAGE_SIZE = 4096
};

/* For a large array: it lies apart, so that the variables used at load share a page. */
#define RARELY_TOUCHED __attribute__((section(".bss.rarely_touched")))

typedef void signal_handler(int number, siginfo_t *info, void *context);

/* The kernel's struct sigaction. A NULL handler is SIG_DFL. */
struct sys_action {
    signal_handler *handler;
    unsigned long flags;
    void (*restorer)(void);
    uint64_t mask;
};

long sys_call(const struct system_call *call);
long sys_call_1(long number, long a);
long sys_call_2(long number, long a, long b);
long sys_call_3(long number, long a, long b, long c);
long sys_call_4(long number, long a, long b, long c, long d);
long sys_call_5(long number, long a, long b, long c, long d, long e);

/* As arch_clone(). */
long sys_clone(long flags, void *stack_top, void (*child)(void *), void *argument);

/* Private and anonymous, besides `flags`. NULL on failure. */
void *sys_map(size_t size, int protection, int flags);

/* The same, to read and write. */
void *sys_map_zeros(size_t size);

/* An action that runs `handler` with every signal blocked. */
struct sys_action sys_action_for(signal_handler *handler, unsigned long flags);

long sys_sigaction(int number, const struct sys_action *action, struct sys_action *previous);

/* Gives the kernel sys_action_for() these. A NULL handler is SIG_DFL. */
bool sys_set_handler(int number, signal_handler *handler, unsigned long flags);

signal_handler *sys_handler_of(int number); /* SIG_ERR if a filter forbids the question */
long sys_sigprocmask(int how, uint64_t mask, uint64_t *previous);
int32_t sys_getpid(void);
int32_t sys_gettid(void);

/* Queues a signal for the calling thread, as from whoever sent it first. */
long sys_queue_again(const siginfo_t *info);

/* Whether this process is known to have no such thread. */
bool sys_thread_is_gone(int32_t tid);

/* Before a filter may forbid the question. */
void sys_remember_pid(void);

/* The thread's id as libc has it, which takes no system call. A vfork child has its parent's. */
int32_t sys_cached_tid(void);

/* For a function that fails as libc's do: sets errno, and returns -1. */
int sys_fail(int error);

_Noreturn void sys_exit(int status);

/* Nanoseconds on the given clock. Every `until` below is a time on CLOCK_MONOTONIC, or NEVER. */
int64_t sys_clock(clockid_t clock);
int64_t sys_now(void);

/* A relative timeout as the kernel takes it, which is NULL for none. */
struct timespec *sys_timeout_until(int64_t until, struct timespec *storage);

/* Waits for poll `events` on `fd`, or for its failure. False if time ran out first. */
bool sys_poll(int fd, short events, int64_t until);
bool sys_poll_all(struct pollfd *watches, unsigned count, int64_t until);

void sys_sleep(int64_t duration);

/* Sleeps while `*word` is `value`. It may return early. */
void sys_futex_wait(_Atomic uint32_t *word, uint32_t value, int64_t until);
void sys_futex_wake(_Atomic uint32_t *word);

/* Raises a soft limit to the hard one. Returns the limit that then holds. */
uint64_t sys_raise_limit(int resource);

/* Whether the descriptor is open for writing. */
bool sys_fd_is_writable(int fd);

/* An int at SOL_SOCKET, or for a timeval whether it is set. 0 if there is no such socket. */
int64_t sys_socket_option(int socket, int option);

/* Who is at the other end of a UNIX socket. On failure the uid is -1. */
struct ucred sys_peer(int socket);

/* Whether eight bytes can be read there. Where a filter forbids the question, both say no. */
bool sys_is_readable(const void *word);
bool sys_is_unreadable(const void *word);

/* The first 64 signals of a libc set, which are all that the kernel has. */
static inline uint64_t sigset_bits(const sigset_t *set)
{
    uint64_t bits;
    __builtin_memcpy(&bits, set, sizeof bits);
    return bits;
}

static inline void sigset_set_bits(sigset_t *set, uint64_t bits)
{
    __builtin_memcpy(set, &bits, sizeof bits);
}
