#include "backtracer/target/ptrace/tracee.h"

#include <elf.h>
#include <errno.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/uio.h>

#include "backtracer/base/deadline.h"

enum {
    TIMEOUT_IN_MS = 3, /* the index of that argument */
    FUTEX_TIMEOUT = 3,
    TIMINGS_MAX = 4,
    NS_PER_US = 1000
};

/* For these the kernel writes back what is left as they stop, so the stop itself would not count.
 */
static const struct written_timeout {
    long number;
    int argument;
    int64_t unit_ns; /* of its second word */
} written_timeouts[] = {
#ifdef SYS_select
    {SYS_select, 4, NS_PER_US},
#endif
    {SYS_pselect6, 4, 1},
    {SYS_ppoll, 2, 1},
};

static const struct written_timeout *written_timeout_of(const struct sleeping_call *call)
{
    for (size_t i = 0; i < COUNT_OF(written_timeouts); i++) {
        const struct written_timeout *timeout = &written_timeouts[i];
        if (timeout->number == call->number && call->arguments[timeout->argument])
            return timeout;
    }
    return NULL;
}

static bool can_count_down(const struct sleeping_call *call, const struct tracee_rules *rules)
{
    return sleeping_call_kind(call) == SLEEP_TIMED_IN_MS &&
           call->pc - rules->libc.address < rules->libc.size;
}

bool tracee_is_fragile(const struct sleeping_call *call)
{
    /* These are the calls that would lose a timeout, if they had one. */
    enum sleep_kind kind =
        sleeping_call_kind(&(struct sleeping_call){call->number, {1, 1, 1, 1, 1}});
    return kind == SLEEP_TIMED_IN_MS || kind == SLEEP_TIMED_BY_TIMESPEC ||
           call->number == SYS_semop;
}

/* Reads the call, and since when it has slept if we need that. False if it is in none. */
static bool look(struct tracee *tracee, struct tracee_rules *rules)
{
    struct task *task = &tracee->task;
    for (int try = 0; task_read_call(task, &tracee->call); try++) {
        /* Timing takes a while, and fails for a thread that wakes meanwhile. */
        if (!can_count_down(&tracee->call, rules) || tracee->counted_from || try == TIMINGS_MAX)
            return true;
        task_read(task, task->pid, task->tid);
        tracee->counted_from = sleep_clock_since(&rules->clock, task);
    }
    tracee->counted_from = 0;
    return false;
}

/* Such a sleep is usually brief, and may be over already. */
static bool is_uninterruptible(const struct task *task)
{
    struct task now;
    return !task_read(&now, task->pid, task->tid) || now.state != 'S';
}

bool tracee_may_be_stopped(struct tracee *tracee, struct tracee_rules *rules)
{
    const struct task *task = &tracee->task;
    struct sleeping_call *call = &tracee->call;
    if (task->state == 'T' || !look(tracee, rules))
        return true;
    switch (sleeping_call_kind(call)) {
    case SLEEP_REPEATABLE:
        return rules->may_restart || tracee_can_avoid_restart || call->number != SYS_futex ||
               !call->arguments[FUTEX_TIMEOUT];
    case SLEEP_RESTARTABLE:
        return rules->may_restart || call->number == SYS_restart_syscall;
    case SLEEP_TIMED_IN_MS:
        return can_count_down(call, rules) && tracee->counted_from;
    case SLEEP_RECEIVING:
        return task_descriptor_kind(task, call) != DESCRIPTOR_TIMED;
    case SLEEP_TRANSFERRING:
        return is_uninterruptible(task) && task_descriptor_kind(task, call) == DESCRIPTOR_FILE;
    case SLEEP_OTHER:
        return is_uninterruptible(task);
    default:
        return false;
    }
}

static int64_t time_left_ns(const struct tracee *tracee)
{
    int64_t passed = monotonic_ns() - tracee->counted_from;
    return MAX(tracee->timeout_ns - passed, 0);
}

static void repeat(const struct tracee *tracee)
{
    struct sleeping_call call = tracee->call;
    if (tracee->timeout_ns)
        call.arguments[TIMEOUT_IN_MS] = (uint64_t)howmany(time_left_ns(tracee), NS_PER_MS);
    tracee_repeat_call(tracee, &call);
}

static void read_written_timeout(struct tracee *tracee, const struct written_timeout *timeout)
{
    uint64_t address = tracee->call.arguments[timeout->argument];
    errno = 0;
    int64_t seconds = ptrace(PTRACE_PEEKDATA, tracee->task.tid, address, 0);
    int64_t fraction = ptrace(PTRACE_PEEKDATA, tracee->task.tid, address + sizeof(long), 0);
    if (!errno && (uint64_t)seconds < INT32_MAX && (uint64_t)fraction < NS_PER_SECOND)
        tracee->timeout_ns = seconds * NS_PER_SECOND + fraction * timeout->unit_ns;
}

/* Going to the stop is one switch. Any more, and it may be in another call by now. */
static bool has_slept_throughout(const struct task *before)
{
    struct task now;
    return before->state == 'S' && task_read(&now, before->pid, before->tid) &&
           now.switches == before->switches + 1;
}

bool tracee_put_back(struct tracee *tracee, const struct tracee_rules *rules)
{
    const struct sleeping_call *call = &tracee->call;
    /* A call that was ended by SIGSTOP fails, with us or without. */
    if (tracee->task.state != 'T')
        tracee->fate = tracee_read_call(&tracee->task, &tracee->call);
    if (!tracee->counted_from || !has_slept_throughout(&tracee->task))
        tracee->counted_from = monotonic_ns();
    enum sleep_kind kind = sleeping_call_kind(call);
    const struct written_timeout *written = written_timeout_of(call);

    if (tracee->fate == CALL_REPEATS && written)
        read_written_timeout(tracee, written);
    if (tracee->fate == CALL_FAILED && can_count_down(call, rules))
        tracee->timeout_ns = (int64_t)(int32_t)call->arguments[TIMEOUT_IN_MS] * NS_PER_MS;
    /* To repeat a call that we do not know, such as close, could do harm. */
    bool must_repeat = (tracee->fate == CALL_FAILED && kind != SLEEP_OTHER) ||
                       (tracee->fate == CALL_RESTARTS && call->number != SYS_restart_syscall &&
                        (kind == SLEEP_REPEATABLE || !rules->may_restart));
    if (!must_repeat) {
        tracee->fate = CALL_NONE;
        return true;
    }
    repeat(tracee);
    return kind == SLEEP_REPEATABLE || tracee->timeout_ns;
}

void tracee_release(const struct tracee *tracee)
{
    pid_t tid = tracee->task.tid;
    const struct written_timeout *written = written_timeout_of(&tracee->call);
    if (tracee->fate != CALL_NONE) {
        repeat(tracee);
    } else if (written && tracee->timeout_ns) {
        uint64_t address = tracee->call.arguments[written->argument];
        int64_t left = roundup(time_left_ns(tracee), written->unit_ns);
        /* In this order, our death in between makes the call late, and not early. */
        ptrace(PTRACE_POKEDATA, tid, address + sizeof(long),
               left % NS_PER_SECOND / written->unit_ns);
        ptrace(PTRACE_POKEDATA, tid, address, left / NS_PER_SECOND);
    }
    ptrace(PTRACE_DETACH, tid, 0, (long)tracee->signal);
}

const struct vector_registers *tracee_read_vectors(pid_t tid, struct arena *arena)
{
    struct vector_registers *vectors = arena_alloc(arena, sizeof *vectors);
    struct iovec into = {vectors->state, sizeof vectors->state};
    return ptrace(PTRACE_GETREGSET, tid, NT_PRFPREG, &into) == 0 ? vectors : NULL;
}
