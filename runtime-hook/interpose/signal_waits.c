/*
 * A program can take signals with no handler, and would then take a dump's request for a signal
 * of its own. An init such as tini would pass it on to its child.
 */
#include <sys/signalfd.h>

#include "protocol/dump_request.h"
#include "runtime-hook/interpose/masks.h"
#include "runtime-hook/signals/dispatch.h"
#include "runtime-hook/signals/hidden_mask.h"
#include "runtime-hook/state/next.h"

static bool has_request_signal(const sigset_t *set)
{
    return set &&
           (sigset_bits(set) & (SIGNAL_BIT(REQUEST_SIGNAL) | SIGNAL_BIT(REQUEST_SPARE_SIGNAL)));
}

__attribute__((noinline)) static int wait_past_requests(const sigset_t *set, siginfo_t *info,
                                                        const struct timespec *timeout)
{
    int64_t start = timeout ? sys_now() : 0;
    siginfo_t taken;
    struct timespec left;
    for (const struct timespec *limit = timeout;;) {
        int number = NEXT(sigtimedwait)(set, &taken, limit);
        if (number < 0)
            return number;
        if (!is_request_signal(&taken)) {
            if (info)
                *info = taken;
            return number;
        }
        if (!(masks_real() & SIGNAL_BIT(number)))
            sys_queue_again(&taken); /* for our handler */
        if (timeout && timeout->tv_sec < INT32_MAX)
            limit = sys_timeout_until(start + SECONDS(timeout->tv_sec) + timeout->tv_nsec, &left);
    }
}

EXPORT int sigtimedwait(const sigset_t *set, siginfo_t *info, const struct timespec *timeout)
{
    return (has_request_signal(set) ? wait_past_requests : NEXT(sigtimedwait))(set, info, timeout);
}

EXPORT int sigwaitinfo(const sigset_t *set, siginfo_t *info)
{
    return has_request_signal(set) ? wait_past_requests(set, info, NULL)
                                   : NEXT(sigwaitinfo)(set, info);
}

EXPORT int sigwait(const sigset_t *set, int *number)
{
    if (!has_request_signal(set))
        return NEXT(sigwait)(set, number);
    int result;
    while ((result = wait_past_requests(set, NULL, NULL)) < 0) {
        if (errno != EINTR)
            return errno;
    }
    *number = result;
    return 0;
}

/* We do not see it being read. So the request signal is blocked for real, and nobody sends it. */
EXPORT int signalfd(int fd, const sigset_t *set, int flags)
{
    if (has_request_signal(set)) {
        hidden_mask_hideable &= ~SIGNAL_BIT(REQUEST_SIGNAL);
        sigprocmask(SIG_BLOCK, NULL, NULL);
    }
    return NEXT(signalfd)(fd, set, flags);
}
