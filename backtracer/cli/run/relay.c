#include "backtracer/cli/run/relay.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>

#include "protocol/signal_names.h"

enum {
    /* Between the two copies of a signal that was sent to the group. */
    SAME_SENDING_MS = 100,
    WAKER_PERIOD_MS = 50,
    SHELL_SIGNAL_BASE = 128,
    INIT_PID = 1,
};

#define JOB_STOPS (SIGNAL_BIT(SIGTSTP) | SIGNAL_BIT(SIGTTIN) | SIGNAL_BIT(SIGTTOU))

uint64_t relay_set_mask(uint64_t blocked)
{
    uint64_t before = 0;
    syscall(SYS_rt_sigprocmask, SIG_SETMASK, &blocked, &before, sizeof blocked);
    return before;
}

bool relay_await_signal(siginfo_t *info, int timeout_ms)
{
    const uint64_t wanted = RELAY_SIGNALS;
    const struct timespec timeout = {timeout_ms / 1000, timeout_ms % 1000 * (long)NS_PER_MS};
    return syscall(SYS_rt_sigtimedwait, &wanted, info, timeout_ms < 0 ? NULL : &timeout,
                   sizeof wanted) > 0;
}

bool relay_is_pending(struct relay *relay, int number)
{
    relay->signals[number].was_dropped = false;
    struct task task;
    return task_read(&task, relay->child, relay->child) &&
           (task.pending_for_process & SIGNAL_BIT(number));
}

/* A terminal signals the whole group, but tells only the session's leader that it has hung up. */
static bool is_from_terminal_to_group(const siginfo_t *info)
{
    uint64_t signals = JOB_STOPS | SIGNAL_BIT(SIGINT) | SIGNAL_BIT(SIGQUIT) | SIGNAL_BIT(SIGWINCH);
    if (getsid(0) != getpid())
        signals |= SIGNAL_BIT(SIGHUP) | SIGNAL_BIT(SIGCONT);
    return info->si_code == SI_KERNEL && (signals & SIGNAL_BIT(info->si_signo));
}

/* Whether one sending has reached both of us, and the child has taken the other copy. */
static bool take_twin(struct relayed *relayed, pid_t sender, bool is_direct)
{
    bool is_twin = relayed->taken_ns && relayed->sender == sender &&
                   relayed->was_direct != is_direct &&
                   !deadline_passed(deadline_after(relayed->taken_ns, SAME_SENDING_MS));
    relayed->taken_ns = 0;
    return is_twin;
}

static bool child_has_it(struct relay *relay, const siginfo_t *info, bool was_pending)
{
    struct relayed *relayed = &relay->signals[info->si_signo];
    if (is_from_terminal_to_group(info))
        return getpgid(relay->child) == getpgrp();
    if (info->si_code != SI_USER)
        return false;
    if (take_twin(relayed, info->si_pid, false))
        return true;
    /* Real-time signals queue, so one that is pending may be an earlier one. */
    relayed->has_met_twin = was_pending && !relayed->was_dropped && signal_name(info->si_signo);
    return relayed->has_met_twin;
}

/* Without us it would have led our group already, so its new one stands for that. */
static bool has_moved_the_job(const struct relay *relay)
{
    return getpgrp() == getpid() && getpgid(relay->child) == relay->child &&
           getsid(relay->child) == getsid(0);
}

static int open_terminal(void)
{
    return open("/dev/tty", O_RDONLY | O_NONBLOCK | O_CLOEXEC);
}

/* The shell gave the terminal to our group, and meant the child's. */
static bool pass_on_terminal(const struct relay *relay)
{
    if (!has_moved_the_job(relay))
        return false;
    AUTO_CLOSE int terminal = open_terminal();
    pid_t owner = tcgetpgrp(terminal);
    return owner == relay->child || (owner == getpid() && tcsetpgrp(terminal, relay->child) == 0);
}

void relay_forward(struct relay *relay, const siginfo_t *info, bool was_pending)
{
    int number = info->si_signo;
    bool is_job_control = SIGNAL_BIT(number) & (JOB_STOPS | SIGNAL_BIT(SIGCONT));
    if (is_job_control)
        relay->expects_stop = number != SIGCONT;
    pid_t sender = signal_has_sender(info->si_code) ? info->si_pid : 0;
    /* What the child tells its parent is not for itself, but by `kill 1` it means just that. */
    bool is_own = sender && getpid() != INIT_PID && sender == relay->child;
    is_own |= sender && (sender == relay->waker || sender == getpid());
    if (is_own || child_has_it(relay, info, was_pending))
        return;
    if (number == SIGCONT && relay->had_terminal)
        pass_on_terminal(relay);
    relay->signals[number].forwarded = *info;
    siginfo_t copy = *info;
    bool is_for_job = is_job_control || is_from_terminal_to_group(info);
    if (is_for_job && has_moved_the_job(relay))
        killpg(relay->child, number);
    else if (info->si_code != SI_QUEUE ||
             syscall(SYS_rt_sigqueueinfo, relay->child, number, &copy) != 0)
        kill(relay->child, number);
}

/* False if it must not stop the thread. */
static bool see_stop(struct relay *relay, pid_t tid, const siginfo_t *info)
{
    bool is_from_terminal = info->si_code == SI_KERNEL;
    if (is_from_terminal && info->si_signo != SIGTSTP && getpgid(tid) == relay->child &&
        pass_on_terminal(relay))
        return false;
    bool is_own = signal_has_sender(info->si_code) && info->si_pid == relay->child;
    if ((is_own || (is_from_terminal && has_moved_the_job(relay))) &&
        family_process_of(tid) == relay->child)
        relay->expects_stop = true;
    return true;
}

enum signal_fate relay_see_signal(struct relay *relay, pid_t tid, siginfo_t *info)
{
    int number = info->si_signo;
    struct relayed *relayed = &relay->signals[number];
    if ((SIGNAL_BIT(number) & (JOB_STOPS | SIGNAL_BIT(SIGSTOP))) && !see_stop(relay, tid, info))
        return SIGNAL_IS_DROPPED;
    /* This one goes to a thread of the child's, if it can be sent there. */
    if (info->si_code != SI_USER ||
        (tid != relay->child && syscall(SYS_tgkill, relay->child, tid, 0) != 0))
        return SIGNAL_PASSES;
    bool is_direct = info->si_pid != getpid() || relayed->forwarded.si_signo != number;
    if (!is_direct)
        *info = relayed->forwarded;
    /* As from systemd, which signals us and then the rest of the cgroup. */
    bool is_twin = take_twin(relayed, info->si_pid, is_direct);
    if (relayed->has_met_twin) {
        relayed->has_met_twin = false; /* it stands for both */
    } else if (is_twin) {
        relayed->was_dropped = true;
        return SIGNAL_IS_DROPPED;
    } else {
        relayed->sender = info->si_pid;
        relayed->taken_ns = monotonic_ns();
        relayed->was_direct = is_direct;
    }
    return is_direct ? SIGNAL_PASSES : SIGNAL_IS_CHANGED;
}

/* A tracee cannot leave its stop without us, even if it alone is continued or killed. */
static _Noreturn void wake_when_needed(pid_t supervisor, pid_t child)
{
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    while (getppid() == supervisor) {
        poll(NULL, 0, WAKER_PERIOD_MS);
        struct task task;
        if (!task_read_first(&task, child) || (task.state != 't' && task.state != 'T') ||
            ((task.pending | task.pending_for_process) &
             (SIGNAL_BIT(SIGCONT) | SIGNAL_BIT(SIGKILL))))
            kill(supervisor, SIGCONT);
    }
    _exit(EXIT_SUCCESS);
}

static void take_default_action(int signal)
{
    const uint64_t default_action[4] = {0};
    syscall(SYS_rt_sigaction, signal, default_action, NULL, sizeof(uint64_t));
    kill(getpid(), signal);
    relay_set_mask(relay_set_mask(RELAY_SIGNALS & ~SIGNAL_BIT(signal)));
}

void relay_follow_stop(struct relay *relay, int signal)
{
    pid_t self = getpid();
    relay->expects_stop = false;
    if (self == INIT_PID)
        return;
    AUTO_CLOSE int terminal = open_terminal();
    relay->had_terminal |= tcgetpgrp(terminal) == relay->child;
    relay->waker = fork();
    if (!relay->waker)
        wake_when_needed(self, relay->child);
    take_default_action(signal);
    if (relay->waker > 0) {
        kill(relay->waker, SIGKILL);
        waitpid(relay->waker, NULL, 0);
    }
}

void relay_follow_end(int status)
{
    if (WIFEXITED(status))
        _exit(WEXITSTATUS(status));
    prctl(PR_SET_DUMPABLE, 0); /* our core would take the place of the child's */
    take_default_action(WTERMSIG(status));
    _exit(SHELL_SIGNAL_BASE + WTERMSIG(status)); /* no signal of its own kills PID 1 */
}
