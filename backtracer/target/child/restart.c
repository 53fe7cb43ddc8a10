#include "backtracer/target/child/restart.h"

#include "backtracer/base/deadline.h"
#include "protocol/signal_names.h"

enum {
    TIMEOUT_IN_MS = 3, /* the index of that argument */
    /* Of a call whose timeout we cannot shorten. After that, EINTR is the lesser harm. */
    REPEATS_MAX = 16
};

static bool is_ignored(const struct task *task, int signal)
{
    const uint64_t by_default =
        SIGNAL_BIT(SIGCHLD) | SIGNAL_BIT(SIGURG) | SIGNAL_BIT(SIGWINCH) | SIGNAL_BIT(SIGCONT);
    return !signal || (task->shows_signals &&
                       ((task->ignored | (by_default & ~task->caught)) & SIGNAL_BIT(signal)));
}

static void repeat(struct restart *restart, const struct tracee *tracee)
{
    struct sleeping_call call = restart->call;
    enum sleep_kind kind = sleeping_call_kind(&call);
    if (kind == SLEEP_TIMED_IN_MS) {
        int64_t passed_ms = (monotonic_ns() - restart->began_ns) / NS_PER_MS;
        call.arguments[TIMEOUT_IN_MS] =
            (uint64_t)MAX((int32_t)call.arguments[TIMEOUT_IN_MS] - passed_ms, 0);
    } else if (restart->count++ == REPEATS_MAX) {
        return;
    }
    tracee_repeat_call(tracee, &call);
    restart->stage = kind == SLEEP_REPEATABLE ? RESTART_NONE : RESTART_ENTERING;
}

void restart_see_signal(struct restart *restart, pid_t tid, int signal)
{
    struct tracee tracee = {.task = {tid, tid}, .signal = signal};
    enum restart_stage stage = restart->stage;
    restart->stage = RESTART_NONE;
    struct sleeping_call call = restart->call;
    bool has_failed =
        stage == RESTART_ENTERING || tracee_read_call(&tracee.task, &call) == CALL_FAILED;
    /* To repeat a call that we do not know, such as close, could do harm. */
    if (!has_failed || sleeping_call_kind(&call) == SLEEP_OTHER ||
        !task_read(&tracee.task, tid, tid))
        return;
    if (!is_ignored(&tracee.task, signal)) {
        /* The program gets its own timeout back, and a handler makes the call fail after all. */
        if (stage == RESTART_ENTERING)
            tracee_repeat_call(&tracee, &call);
        return;
    }
    if (stage == RESTART_NONE ||
        sleeping_call_digest(&call) != sleeping_call_digest(&restart->call))
        *restart = (struct restart){.call = call, .began_ns = monotonic_ns()};
    repeat(restart, &tracee);
}

void restart_see_call(struct restart *restart, pid_t tid)
{
    if (restart->stage == RESTART_ENTERING) {
        restart->stage = RESTART_INSIDE;
        return;
    }
    /* Code that makes its calls inline counts on finding the register as it left it. */
    bool is_interrupted = tracee_end_repeat(tid, &restart->call);
    restart->stage = is_interrupted ? RESTART_INTERRUPTED : RESTART_NONE;
}
