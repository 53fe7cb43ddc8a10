#include "backtracer/cli/alarm/attempt.h"

#include <bsd/string.h>
#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "backtracer/base/expendable.h"
#include "backtracer/base/macros.h"
#include "backtracer/target/proc/tasks.h"

enum {
    LOOK_EVERY_MS = 2
};

enum claim_state {
    CLAIM_OPEN,
    CLAIM_BARRED, /* while a child is being killed */
    CLAIM_TAKEN
};

bool watched_has_ended(const struct watched *program, int timeout_ms)
{
    if (poll(&(struct pollfd){program->pidfd, POLLIN}, 1, timeout_ms) > 0)
        return true;
    return program->pidfd < 0 && !task_read_first(&(struct task){0}, program->pid);
}

static bool change_state(struct claim *claim, int from, int to)
{
    return atomic_compare_exchange_strong(&claim->state, &from, to);
}

void claim_take(struct claim *claim)
{
    while (!change_state(claim, CLAIM_OPEN, CLAIM_TAKEN))
        poll(NULL, 0, 1);
}

static bool lacks_memory(const struct attempt *attempt)
{
    return gauge_headroom(attempt->gauge) < attempt->headroom_min ||
           (attempt->subject && memory_of_process(attempt->subject) > attempt->subject_bytes_max);
}

static enum attempt_outcome fail(struct claim *claim, enum attempt_outcome outcome, const char *why)
{
    strlcpy(claim->problem, why, sizeof claim->problem);
    return outcome;
}

static enum attempt_outcome stand_guard(const struct attempt *attempt, pid_t child)
{
    struct claim *claim = attempt->claim;
    struct deadline grace = DEADLINE_NEVER;
    int status = 0;
    for (; waitpid(child, &status, WNOHANG) == 0; poll(NULL, 0, LOOK_EVERY_MS)) {
        if (watched_has_ended(attempt->program, 0))
            grace.at_ns = MIN(grace.at_ns, deadline_after(monotonic_ns(), attempt->grace_ms).at_ns);
        bool is_short = lacks_memory(attempt);
        if (!(is_short || deadline_passed(grace) || deadline_passed(attempt->deadline)) ||
            !change_state(claim, CLAIM_OPEN, CLAIM_BARRED))
            continue;
        kill(child, SIGKILL);
        waitpid(child, NULL, 0);
        atomic_store(&claim->state, CLAIM_OPEN);
        if (is_short)
            return fail(claim, ATTEMPT_LACKED_MEMORY, "memory was running out");
        return fail(claim, ATTEMPT_FAILED,
                    deadline_passed(grace) ? "the program ended" : "the deadline passed");
    }
    if (atomic_load(&claim->state) == CLAIM_TAKEN)
        return ATTEMPT_CLAIMED;
    atomic_store(&claim->state, CLAIM_OPEN);
    return WIFSIGNALED(status) ? fail(claim, ATTEMPT_FAILED, "the process that read it was killed")
                               : ATTEMPT_FAILED;
}

enum attempt_outcome attempt_run(const struct attempt *attempt, void (*work)(void *argument),
                                 void *argument)
{
    if (gauge_headroom(attempt->gauge) / 2 < attempt->headroom_min)
        return fail(attempt->claim, ATTEMPT_LACKED_MEMORY, "there is too little memory to spare");
    pid_t parent = getpid(), child = fork();
    if (child < 0)
        return fail(attempt->claim, ATTEMPT_FAILED, strerror(errno));
    if (child > 0)
        return stand_guard(attempt, child);
    become_expendable();
    prctl(PR_SET_NAME, "inquest"); /* by which `inquest dump` knows that a trace will soon end */
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() == parent)
        work(argument);
    _exit(EXIT_SUCCESS);
}
