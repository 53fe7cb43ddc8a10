/*
 * One thread under ptrace, whose system call must go on as if it had not been stopped. A thread
 * that cannot be put back into its call exactly is left asleep.
 */
#pragma once

#include "backtracer/target/proc/sleep_clock.h"
#include "backtracer/target/target.h"

struct tracee_rules {
    struct span libc; /* whose wrappers do not use a register again after their call */
    bool may_restart; /* no seccomp filter would kill for restart_syscall(2) */
    struct sleep_clock clock;
};

/* What a stop has done to the call that a thread was in. */
enum call_fate {
    CALL_NONE, /* there was none, or it is over */
    CALL_FAILED,
    CALL_REPEATS,
    CALL_RESTARTS, /* by way of restart_syscall(2) */
};

struct tracee {
    struct task task;
    bool is_fragile;
    int signal; /* that it was about to take */
    enum call_fate fate;
    struct sleeping_call call;
    int64_t timeout_ns;   /* of that call, if we must count it down, or else 0 */
    int64_t counted_from; /* on the monotonic clock */
};

/*
 * Whether even an ignored signal would make the call fail. The kernel does not discard one that is
 * meant for a traced thread, but hands it to another. So such a thread stops first and resumes
 * last.
 */
bool tracee_is_fragile(const struct sleeping_call *call);

/* Looks at the call that `task` is in. After a yes, it is best stopped at once. */
bool tracee_may_be_stopped(struct tracee *tracee, struct tracee_rules *rules);

/*
 * As soon as it has stopped, so that its call goes on even if we are killed. False if it had only
 * just entered a call whose timeout starts afresh, so that it should be released at once.
 */
bool tracee_put_back(struct tracee *tracee, const struct tracee_rules *rules);

void tracee_release(const struct tracee *tracee);

/* Of a stopped thread, or NULL. */
const struct vector_registers *tracee_read_vectors(pid_t tid, struct arena *arena);

/* Of a thread that the caller has stopped. Each CPU has these in its own arch_*.c. */
bool tracee_read_registers(pid_t tid, struct thread *thread);
/* On entry, `call` is the one that the thread was last seen in, or zeroed. */
enum call_fate tracee_read_call(const struct task *task, struct sleeping_call *call);
/* Has it make the call again, with these arguments, unless a signal handler runs first. */
void tracee_repeat_call(const struct tracee *tracee, const struct sleeping_call *call);
/* Whether that can also take the place of CALL_RESTARTS. */
extern const bool tracee_can_avoid_restart;
/* At the exit of a repeated call, gives it the timeout of `call` back. True if it was interrupted.
 */
bool tracee_end_repeat(pid_t tid, const struct sleeping_call *call);
