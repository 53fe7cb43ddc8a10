#include "backtracer/target/request/request_channel.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/random.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/un.h>

#include "backtracer/base/deadline.h"
#include "backtracer/target/proc/own_filter.h"
#include "protocol/dump_request.h"
#include "protocol/signal_names.h"

enum {
    BACKLOG = 16
};

/*
 * Each network namespace has a net/unix of its own, which unlike ns/net anyone may look at. Under
 * gVisor each thread has, and the two names of ours then differ too.
 */
static bool is_in_other_network(const struct task *task)
{
    AUTO_CLOSE int fd = task_open(task, "net/unix", O_PATH);
    struct stat ours, our_threads, theirs;
    return fd >= 0 && fstat(fd, &theirs) == 0 && stat("/proc/self/net/unix", &ours) == 0 &&
           stat("/proc/thread-self/net/unix", &our_threads) == 0 &&
           ours.st_ino == our_threads.st_ino && ours.st_ino != theirs.st_ino;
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

bool request_channel_init(struct request_channel *channel, const struct task *task,
                          struct buffer *problem)
{
    *channel = (struct request_channel){.listener = make_socket(task, problem)};
    if (channel->listener < 0)
        return false;
    if (getrandom(&channel->nonce, sizeof channel->nonce, 0) < 0) {
        buffer_format(problem, "cannot get a random number: %s", strerror(errno));
        return false;
    }
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    int length = snprintf(address.sun_path + 1, sizeof address.sun_path - 1,
                          REQUEST_SOCKET_PREFIX "%" PRIx64, channel->nonce);
    socklen_t size = offsetof(struct sockaddr_un, sun_path) + 1 + length;
    if (bind(channel->listener, (struct sockaddr *)&address, size) == 0 &&
        listen(channel->listener, BACKLOG) == 0)
        return true;
    buffer_format(problem, "cannot listen on a socket: %s", strerror(errno));
    return false;
}

void request_channel_deinit(struct request_channel *channel)
{
    close_fd_at(&channel->listener);
}

/* What a signal may do to a thread's call, from the least to the most. */
enum disturbance {
    RESUMED_BY_KERNEL,
    PUT_BACK,
    MAY_ENTER_CALL,
    PUT_BACK_WITH_TIMEOUT,
    UNKNOWN_CALL,
    TIMEOUT_STARTS_AFRESH,
    MAY_BE_CUT_SHORT,
    SLOW_TO_HEAR,
    DEAF,
};

/* Yama does not hide the name of the kernel function that a thread sleeps in. */
static enum disturbance judge_by_wchan(const struct task *task)
{
    /* A thread in sigwait shows those signals as unblocked, and the call may be a raw one. */
    static const struct {
        const char *part;
        enum disturbance disturbance;
    } functions[] = {
        {"sigtimedwait", DEAF},
        {"pipe_read", RESUMED_BY_KERNEL},
        {"do_wait", RESUMED_BY_KERNEL},
        {"futex", PUT_BACK_WITH_TIMEOUT},
        {"pipe_write", MAY_BE_CUT_SHORT},
        {"send", MAY_BE_CUT_SHORT},
        {"wait_memory", MAY_BE_CUT_SHORT},
    };
    AUTO_BUFFER struct buffer name = {0};
    task_read_file(task, "wchan", &name);
    for (size_t i = 0; i < COUNT_OF(functions); i++) {
        if (strstr(buffer_text(&name), functions[i].part))
            return functions[i].disturbance;
    }
    return task->state == 'R' ? MAY_ENTER_CALL : UNKNOWN_CALL;
}

static enum disturbance judge(const struct task *task, int signal)
{
    /* Only the first signal is always the hook's to catch. */
    if (task->shows_signals ? !(task->caught & ~task->blocked & SIGNAL_BIT(signal))
                            : signal != REQUEST_SIGNAL)
        return DEAF;
    if (task->state != 'R' && task->state != 'S')
        return SLOW_TO_HEAR;
    struct sleeping_call call;
    if (!task_read_call(task, &call))
        return judge_by_wchan(task);
    if (call.number == SYS_rt_sigtimedwait)
        return DEAF;
    switch (sleeping_call_kind(&call)) {
    case SLEEP_REPEATABLE:
        return call.number == SYS_futex && !call.arguments[3] ? RESUMED_BY_KERNEL : PUT_BACK;
    case SLEEP_RESTARTABLE:
    case SLEEP_TIMED_IN_MS:
        return PUT_BACK_WITH_TIMEOUT;
    case SLEEP_RECEIVING:
        return task_descriptor_kind(task, &call) == DESCRIPTOR_TIMED ? TIMEOUT_STARTS_AFRESH
                                                                     : RESUMED_BY_KERNEL;
    case SLEEP_TIMED_BY_TIMESPEC:
        return TIMEOUT_STARTS_AFRESH;
    case SLEEP_TRANSFERRING:
        return MAY_BE_CUT_SHORT;
    default:
        return UNKNOWN_CALL;
    }
}

static const struct task *choose(const struct request_channel *channel, const struct tasks *tasks,
                                 int signal)
{
    const struct task *best = NULL;
    enum disturbance least = DEAF;
    for (size_t i = 0; i < tasks->count && least != RESUMED_BY_KERNEL; i++) {
        const struct task *task = &tasks->all[i];
        enum disturbance disturbance = judge(task, signal);
        /* It has not taken the last one, and would drop a second. */
        if (disturbance != DEAF && task->tid == channel->recipient.tid &&
            (task->pending & SIGNAL_BIT(signal)))
            disturbance = SLOW_TO_HEAR;
        if (disturbance < least) {
            least = disturbance;
            best = task;
        }
    }
    return best;
}

/* What the hook needs to put the thread back into its call, and cannot find out for itself. */
static void describe_sleep(const struct task *task, struct wire_siginfo *fields)
{
    struct sleep_clock clock;
    sleep_clock_init(&clock);
    /* A tracer's stop for the signal would count as a sleep. */
    bool can_count =
        !task->tracer && own_filter_spares((struct trial_call)TRIAL_CALL(getrusage, RUSAGE_THREAD));
    struct task before, after;
    struct sleeping_call call;
    if (!task_read(&before, task->pid, task->tid) || !strchr("RDS", before.state))
        return;
    /* One that is awake, or wakes meanwhile, can only be found in a call that has just begun. */
    fields->asleep_ms = 1;
    if (before.state != 'S')
        return;
    int64_t since_ns = sleep_clock_since(&clock, task);
    if (task_read(&after, task->pid, task->tid) && after.state == 'S' &&
        after.switches == before.switches) {
        fields->sleep_count = can_count ? (uint32_t)after.voluntary_switches : 0;
        fields->asleep_ms =
            since_ns ? (uint32_t)MIN(howmany(monotonic_ns() - since_ns, NS_PER_MS), UINT32_MAX) : 0;
    }
    if (task_read_call(task, &call)) {
        fields->call_digest = sleeping_call_digest(&call);
        fields->call_number = call.number;
        fields->first_argument = call.arguments[0];
    }
}

/* SIGCONT discards the stop signals that are pending, even blocked ones. */
static bool would_cancel_a_stop(const struct tasks *tasks, int signal)
{
    const uint64_t stops =
        SIGNAL_BIT(SIGSTOP) | SIGNAL_BIT(SIGTSTP) | SIGNAL_BIT(SIGTTIN) | SIGNAL_BIT(SIGTTOU);
    for (size_t i = 0; signal == SIGCONT && i < tasks->count; i++) {
        const struct task *task = &tasks->all[i];
        if (task->state == 'T' || ((task->pending | task->pending_for_process) & stops))
            return true;
    }
    return false;
}

bool request_channel_signal(struct request_channel *channel, const struct tasks *tasks, int signal)
{
    const struct task *task = choose(channel, tasks, signal);
    if (!task || would_cancel_a_stop(tasks, signal))
        return false;
    union {
        struct wire_siginfo fields;
        siginfo_t whole;
    } info = {.whole = {0}};
    info.fields = (struct wire_siginfo){signal, REQUEST_TAG, SI_QUEUE, .nonce = channel->nonce};
    describe_sleep(task, &info.fields);
    channel->recipient = *task;
    channel->last_signal = signal;
    /* If the thread has gone, that is like a signal that got no answer. */
    syscall(SYS_rt_tgsigqueueinfo, task->pid, task->tid, signal, &info);
    return true;
}

bool request_channel_is_pending(const struct request_channel *channel)
{
    struct task now;
    return channel->recipient.tid &&
           task_read(&now, channel->recipient.pid, channel->recipient.tid) && now.state == 'R' &&
           (now.pending & ~now.blocked & SIGNAL_BIT(channel->last_signal));
}

bool request_channel_was_taken(const struct request_channel *channel)
{
    struct task now;
    return channel->recipient.tid &&
           task_read(&now, channel->recipient.pid, channel->recipient.tid) &&
           !(now.pending & SIGNAL_BIT(channel->last_signal));
}

int request_channel_accept(const struct request_channel *channel, pid_t pid)
{
    AUTO_CLOSE int fd = accept4(channel->listener, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
    struct ucred peer;
    socklen_t size = sizeof peer;
    /* gVisor does not know the peer, and names whoever asks. */
    if (fd < 0 || getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &size) != 0 ||
        (peer.pid != pid && peer.pid != getpid()))
        return -1;
    return take_fd(&fd);
}
