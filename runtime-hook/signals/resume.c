#include "runtime-hook/signals/resume.h"

#include <sys/param.h>
#include <sys/socket.h>

#include "protocol/signal_names.h"
#include "runtime-hook/signals/frame.h"
#include "runtime-hook/state/thread_state.h"
#include "runtime-hook/sys/sandbox.h"

enum {
    OWN_FRAMES_SIZE = 1024,
};

/*
 * The rest of a call that cannot simply be made again, and so is finished inside the handler. This
 * takes the place of the frame's siginfo.
 */
struct continuation {
    struct sleeping_call call;
    enum sleep_kind kind;
    int64_t until;    /* for a timed call */
    long transferred; /* so far */
    struct continuation *outer;
};

_Static_assert(sizeof(struct continuation) <= sizeof(siginfo_t), "it must fit in the frame");

static void do_nothing(int number, siginfo_t *info, void *context)
{
    (void)number;
    (void)info;
    (void)context;
}

struct tail_call resume_as_is(void)
{
    return (struct tail_call){0, do_nothing};
}

/* One that came while we had all of them blocked would have ended the call. */
static bool is_handler_due(const ucontext_t *context)
{
    uint64_t due = 0;
    SYS(rt_sigpending, &due, sizeof due);
    due &= ~sigset_bits(&context->uc_sigmask);
    for (; due; due &= due - 1) {
        signal_handler *handler = sys_handler_of(__builtin_ctzll(due) + 1);
        if ((uintptr_t)handler > (uintptr_t)SIG_IGN && handler != entry_default)
            return true;
    }
    return false;
}

static uint64_t *timeout_of(struct sleeping_call *call)
{
    int64_t number = call->number;
    return &call->arguments[3 - (number == SYS_rt_sigtimedwait) + (number == SYS_io_getevents)];
}

static void finish_call(int number, siginfo_t *info, void *argument)
{
    (void)number;
    ucontext_t *context = argument;
    struct continuation *rest = (struct continuation *)info;
    struct timespec left;
    if (rest->until) {
        sys_timeout_until(rest->until, &left);
        *timeout_of(&rest->call) = rest->kind == SLEEP_TIMED_IN_MS
                                       ? (uint64_t)(left.tv_sec * 1000 + left.tv_nsec / 1000000 + 1)
                                       : (uintptr_t)&left;
    }
    thread_state.continuation = rest;
    long result =
        is_handler_due(context) ? -EINTR : arch_sleep_in(&rest->call, &context->uc_sigmask);
    thread_state.continuation = rest->outer;
    arch_set_syscall_result(context,
                            rest->transferred ? rest->transferred + MAX(result, 0) : result);
}

/* Takes the count of bytes that one call has moved. False if there is nothing to go on with. */
static bool advance(struct continuation *rest, long count)
{
    uint64_t *arguments = rest->call.arguments;
    if (rest->kind != SLEEP_TRANSFERRING || count <= 0 || (uint64_t)count >= arguments[2])
        return false;
    rest->transferred += count;
    arguments[1] += (uint64_t)count;
    arguments[2] -= (uint64_t)count;
    return true;
}

/* A short count is an end in itself for a datagram, and a peek cannot be continued. */
static bool moves_plain_bytes(const struct sleeping_call *call)
{
    return call->number == SYS_write || call->number == SYS_sendto ||
           (call->number == SYS_recvfrom && !(call->arguments[3] & MSG_PEEK) &&
            sys_socket_option((int)call->arguments[0], SO_TYPE) == SOCK_STREAM);
}

static bool plan(struct continuation *rest, long result, const struct call_hint *hint)
{
    struct sleeping_call *call = &rest->call;
    if (result != -EINTR)
        return (hint->asleep_since || hint->siginfo) && moves_plain_bytes(call) &&
               advance(rest, result);
    if (rest->kind == SLEEP_RESTARTABLE) {
        call->number = SYS_restart_syscall;
        return !sandbox_kills((const struct system_call *)call);
    }
    /* io_uring's timeout is one pointer further away, and its submissions must not be repeated. */
    const struct timespec *timeout = (const struct timespec *)*timeout_of(call);
    if (!hint->asleep_since || call->number == NUMBER_IO_URING_ENTER)
        return false;
    if (rest->kind == SLEEP_TIMED_IN_MS)
        rest->until = hint->asleep_since + MILLISECONDS((int32_t)*timeout_of(call));
    else if (sys_is_readable(timeout))
        rest->until =
            hint->asleep_since + SECONDS(MIN(timeout->tv_sec, UINT32_MAX)) + timeout->tv_nsec;
    return rest->until;
}

/* These calls write back what is left of their timeout, but not for the time that we took. */
static void deduct_since(const struct sleeping_call *call, int64_t since)
{
    bool is_select = call->number == SYS_pselect6;
    int64_t unit = 1;
#ifdef SYS_select
    is_select |= call->number == SYS_select;
    unit = call->number == SYS_select ? 1000 : 1;
#endif
    struct timespec *left = (struct timespec *)call->arguments[is_select ? 4 : 2];
    struct timespec kept;
    if (!since || !left || !(is_select || call->number == SYS_ppoll) || left->tv_sec > UINT32_MAX)
        return;
    sys_timeout_until(since + SECONDS(left->tv_sec) + left->tv_nsec * unit, &kept);
    /* The kernel has just written there, unless the page is read-only. */
    if (sys_sigprocmask(SIG_BLOCK, 0, (uint64_t *)left) == 0)
        *left = (struct timespec){kept.tv_sec, kept.tv_nsec / unit};
}

/*
 * A return from this signal would make the kernel forget the deadline of a restartable call, and to
 * finish it here would nest a frame for each dump. So we go back to the earlier signal's frame.
 */
static struct tail_call resume_continuation(const struct arrival *arrival, long result)
{
    struct continuation *rest = thread_state.continuation;
    bool has_ended = arch_pc(arrival->context) == (uintptr_t)arch_sleep_end && result != -EINTR &&
                     !advance(rest, result);
    return has_ended ? resume_as_is()
                     : (struct tail_call){(char *)rest - (char *)arrival->info, finish_call};
}

struct tail_call resume_call(const struct arrival *arrival, const struct call_hint *hint)
{
    ucontext_t *context = arrival->context;
    struct continuation rest = {.outer = thread_state.continuation};
    long result = 0;
    bool is_at_return = arch_read_call(context, &rest.call, &result);
    if (!arch_came_from_kernel(arrival))
        return resume_as_is();
    if (arch_pc(context) - (uintptr_t)arch_sleep_start <=
        (uintptr_t)arch_sleep_end - (uintptr_t)arch_sleep_start)
        return resume_continuation(arrival, result);
    if (!is_at_return)
        return resume_as_is();

    if (hint->siginfo && hint->siginfo->call_digest == sleeping_call_digest(&rest.call)) {
        rest.call.number = hint->siginfo->call_number;
        rest.call.arguments[0] = hint->siginfo->first_argument;
    }
    if (rest.call.number < 0 || rest.call.number == SYS_close)
        return resume_as_is();
    rest.kind = sleeping_call_kind(&rest.call);
    bool keeps_time = rest.kind >= SLEEP_RESTARTABLE && rest.kind <= SLEEP_TIMED_BY_TIMESPEC;
    if (result == -EINTR && !keeps_time) {
        deduct_since(&rest.call, hint->arrived_at);
        if (!is_handler_due(context))
            arch_repeat_call(context, &rest.call);
        return resume_as_is();
    }
    if (arch_has_shadow_stack() || !plan(&rest, result, hint))
        return resume_as_is();

    /* The program's handlers will run on top of this frame, and expect the thread's own stack. */
    __builtin_memcpy(arrival->info, &rest, sizeof rest);
    bool should_move = frame_is_on_alternate_stack(arrival) && frame_interrupted_own_stack(arrival);
    return (struct tail_call){should_move ? frame_move(arrival, OWN_FRAMES_SIZE) : 0, finish_call};
}
