#include "backtracer/target/request/request_safety.h"

#include <sched.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "backtracer/target/proc/own_filter.h"

/* As a descriptor, an id, a pointer or a choice, -1 makes a call fail. */
#define FAILING(name)                                                                              \
    {                                                                                              \
#name, SYS_##name,                                                                         \
        {                                                                                          \
            -1, -1, -1                                                                             \
        }                                                                                          \
    }

/* A test holds this list to what strace sees of a dump. */
/* clang-format off */
static const struct trial_call calls[] = {
    TRIAL_CALL(socket, AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK),
    FAILING(bind), FAILING(listen), FAILING(accept4), FAILING(sendto), FAILING(recvfrom),
    FAILING(getsockopt), FAILING(rt_tgsigqueueinfo),
    /* The rest are those of the hook, and then of its backtracer. */
    TRIAL_CALL(socketpair, AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC),
    TRIAL_CALL(clone, CLONE_VM),
    TRIAL_CALL(clone, CLONE_VM | CLONE_VFORK | SIGCHLD),
    TRIAL_CALL(prctl, PR_GET_DUMPABLE),
    TRIAL_CALL(prctl, PR_GET_NAME),
    TRIAL_CALL(prctl, PR_SET_PDEATHSIG),
    TRIAL_CALL(madvise, 0, 0, MADV_DONTNEED),
    TRIAL_CALL(kill, 0, 0),
    TRIAL_CALL(restart_syscall, 0),
    FAILING(clock_gettime), FAILING(close_range), FAILING(connect), FAILING(dup3), FAILING(execve),
    FAILING(fcntl), FAILING(fstat), FAILING(futex), FAILING(getdents64), FAILING(geteuid),
    FAILING(getpid), FAILING(gettid), FAILING(getuid), FAILING(ppoll), FAILING(prlimit64),
    FAILING(rt_sigaction), FAILING(rt_sigpending), FAILING(rt_sigtimedwait), FAILING(sendmsg),
    FAILING(setitimer), FAILING(sigaltstack), FAILING(tgkill), FAILING(uname),
    FAILING(getppid), FAILING(ioctl), FAILING(lseek), FAILING(pipe2), FAILING(pread64),
    FAILING(newfstatat), FAILING(readlinkat), FAILING(recvmsg), FAILING(sched_getaffinity),
#ifdef SYS_dup2
    FAILING(dup2), FAILING(readlink),
#endif
};
/* clang-format on */

enum {
    OWN_CALL_COUNT = 8
};

/* The hook's child signals nobody, so only a wait such as a tracer's gets it. */
static bool waits_for_any_clone(const struct task *task)
{
    struct sleeping_call call;
    if (!task_read_call(task, &call))
        return false;
    const uint64_t *arguments = call.arguments;
    if (call.number == SYS_wait4)
        return (pid_t)arguments[0] <= 0 && (arguments[2] & (__WALL | __WCLONE));
    return call.number == SYS_waitid && (arguments[0] == P_ALL || arguments[0] == P_PGID) &&
           (arguments[3] & (__WALL | __WCLONE));
}

bool request_is_safe(const struct tasks *tasks, bool is_kin, struct buffer *problem)
{
    for (size_t i = 0; i < tasks->count; i++) {
        if (waits_for_any_clone(&tasks->all[i])) {
            buffer_add(problem, "it waits for children of every kind, and would get the hook's; "
                                "run this command where it may trace");
            return false;
        }
    }
    if (!own_filter_covers(tasks, is_kin)) {
        buffer_add(problem, "its seccomp filter might kill it for answering; run this command "
                            "where it may trace, or under the same filter, as with 'docker exec'");
        return false;
    }
    bool is_filtered = false;
    for (size_t i = 0; i < tasks->count; i++)
        is_filtered |= tasks->all[i].is_filtered;
    const struct trial_call *fatal =
        own_filter_find_fatal(calls, is_filtered ? COUNT_OF(calls) : OWN_CALL_COUNT);
    if (fatal)
        buffer_format(problem,
                      "the seccomp filter here kills for %s, which asking its hook takes; run "
                      "this command from outside, where it may trace",
                      fatal->name);
    return !fatal;
}
