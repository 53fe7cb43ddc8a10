/*
 * Which of the hook's system calls would kill the process. SYS() asks before every one.
 *
 * A filter that the program installs is read (filters.h). One that it inherited cannot be, so
 * before a report a child tries the calls. Those that get us so far, and that let us die, must be
 * taken on trust, unless the hook of the program before the exec has passed on word of them.
 */
#pragma once

#include <stdbool.h>

#include "runtime-hook/sys/filters.h"

/* Followed by a set of these calls, in hex. It is set only if a trusted one is deadly. */
#define SANDBOX_VARIABLE "INQUEST_DEADLY_CALLS="

/* Each has a first argument that a filter is likely to accept. The others make it fail. */
/* clang-format off */
#define TRUSTED_CALLS(X) \
    X(rt_sigreturn, 0) X(rt_sigaction, SIGSEGV) X(rt_sigprocmask, SIG_SETMASK) X(sigaltstack, -1) \
    X(getpid, 0) X(gettid, 0) X(fstat, STDERR_FILENO) X(READLINK, -1) X(getcwd, -1) X(mmap, 0) \
    X(mprotect, -1) X(madvise, -1) X(clock_gettime, CLOCK_MONOTONIC) X(prctl, PR_GET_NAME) \
    X(clone, CLONE_VM | CLONE_VFORK) X(wait4, OWN_PID) X(tgkill, OWN_PID)
#define TRIED_CALLS(X) \
    X(rt_tgsigqueueinfo, OWN_PID) X(rt_sigqueueinfo, OWN_PID) X(kill, OWN_PID) X(close, -1) \
    X(close_range, -1) X(connect, -1) X(dup3, -1) X(execve, -1) X(fcntl, STDERR_FILENO) \
    X(flock, -1) X(ftruncate, -1) X(futex, -1) X(getdents64, -1) X(geteuid, 0) X(getuid, 0) \
    X(getsockopt, -1) X(lseek, -1) X(memfd_create, -1) X(openat, AT_FDCWD) X(ppoll, -1) \
    X(pread64, -1) X(prlimit64, 0) X(read, -1) X(recvfrom, -1) X(recvmsg, -1) \
    X(rt_sigpending, -1) X(rt_sigtimedwait, -1) X(sendmsg, -1) X(setitimer, ITIMER_REAL) \
    X(socket, AF_UNIX) X(socketpair, AF_UNIX) X(uname, -1) X(write, STDERR_FILENO)
/* clang-format on */

#define CALL_ENUMERATOR(name, argument) CALL_##name,
enum hook_call {
    TRUSTED_CALLS(CALL_ENUMERATOR) TRIED_CALLS(CALL_ENUMERATOR) CALL_COUNT,
    CALL_FIRST_TRIED = CALL_rt_tgsigqueueinfo
};

#define CALL_BIT(name) (UINT64_C(1) << CALL_##name)

/* Those that are known to be deadly, though no filter that we have read says so. */
extern _Atomic uint64_t sandbox_deadly_calls;

bool sandbox_kills(const struct system_call *call);

/* The calls that are deadly, or that get at least `verdict` from `filter` and those before it. */
uint64_t sandbox_calls_with(enum verdict verdict, const struct filter *filter);

/* Whether a signal handler can return. */
bool sandbox_lets_handlers_return(void);

/* With the report lock held. Returns 0, or -errno if there is a filter and no child can be made. */
long sandbox_try_calls(void);

/* False too where a filter forbids the question. */
bool sandbox_is_dumpable(void);
