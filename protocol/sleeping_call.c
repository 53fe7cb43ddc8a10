#include "protocol/sleeping_call.h"

#include <stddef.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <time.h>

#include "protocol/text_scan.h"

/* The same on every CPU, and missing from older headers. */
enum {
    NUMBER_EPOLL_PWAIT2 = 441,
    FUTEX_OPERATION_BITS = 0x7f,
    FUTEX_OPERATION_WAIT = 0,
    IO_URING_HAS_EXTRA_ARGUMENT = 8,
};

/* A call that has a timeout is of its `kind` only while that is relative and finite. */
static const struct {
    uint16_t number;
    uint8_t kind;
    uint8_t timeout; /* the index of that argument, or 0 */
} calls[] = {
#ifdef SYS_pause
    {SYS_pause, SLEEP_REPEATABLE},
    {SYS_select, SLEEP_REPEATABLE},
    {SYS_poll, SLEEP_RESTARTABLE, 2},
    {SYS_epoll_wait, SLEEP_TIMED_IN_MS, 3},
#endif
    {SYS_rt_sigsuspend, SLEEP_REPEATABLE},
    {SYS_pselect6, SLEEP_REPEATABLE},
    {SYS_ppoll, SLEEP_REPEATABLE},
    {SYS_msgrcv, SLEEP_REPEATABLE},
    {SYS_msgsnd, SLEEP_REPEATABLE},
    {SYS_semop, SLEEP_REPEATABLE},
    {SYS_wait4, SLEEP_REPEATABLE},
    {SYS_waitid, SLEEP_REPEATABLE},
    {SYS_flock, SLEEP_REPEATABLE},
    {SYS_restart_syscall, SLEEP_RESTARTABLE},
    {SYS_nanosleep, SLEEP_RESTARTABLE},
    {SYS_clock_nanosleep, SLEEP_RESTARTABLE},
    {SYS_futex, SLEEP_RESTARTABLE, 3},
    {SYS_epoll_pwait, SLEEP_TIMED_IN_MS, 3},
    {NUMBER_EPOLL_PWAIT2, SLEEP_TIMED_BY_TIMESPEC, 3},
    {SYS_rt_sigtimedwait, SLEEP_TIMED_BY_TIMESPEC, 2},
    {SYS_semtimedop, SLEEP_TIMED_BY_TIMESPEC, 3},
    {SYS_io_getevents, SLEEP_TIMED_BY_TIMESPEC, 4},
    {NUMBER_IO_URING_ENTER, SLEEP_TIMED_BY_TIMESPEC},
    {SYS_read, SLEEP_RECEIVING},
    {SYS_readv, SLEEP_RECEIVING},
    {SYS_accept, SLEEP_RECEIVING},
    {SYS_accept4, SLEEP_RECEIVING},
    {SYS_connect, SLEEP_RECEIVING},
    {SYS_recvmmsg, SLEEP_TRANSFERRING},
    {SYS_sendmmsg, SLEEP_TRANSFERRING},
    {SYS_recvfrom, SLEEP_TRANSFERRING},
    {SYS_recvmsg, SLEEP_TRANSFERRING},
    {SYS_write, SLEEP_TRANSFERRING},
    {SYS_writev, SLEEP_TRANSFERRING},
    {SYS_sendto, SLEEP_TRANSFERRING},
    {SYS_sendmsg, SLEEP_TRANSFERRING},
    {SYS_sendfile, SLEEP_TRANSFERRING},
};

bool sleeping_call_parse(struct sleeping_call *call, const char *text)
{
    if (*text < '0' || *text > '9')
        return false;
    call->number = (int64_t)text_number(text, 10);
    for (size_t at = offsetof(struct sleeping_call, arguments); at < sizeof *call;
         at += sizeof(uint64_t)) {
        text = text_after(text, " 0x");
        *(uint64_t *)((char *)call + at) = text_number(text, 16);
    }
    return *text;
}

static enum sleep_kind refine(const struct sleeping_call *call, enum sleep_kind kind, int timeout)
{
    const uint64_t *arguments = call->arguments;
    int64_t number = call->number;
    if (number == SYS_recvfrom || number == SYS_recvmsg)
        return arguments[number == SYS_recvfrom ? 3 : 2] & MSG_WAITALL ? kind : SLEEP_RECEIVING;
    if (number == NUMBER_IO_URING_ENTER)
        return arguments[1] || (arguments[3] & IO_URING_HAS_EXTRA_ARGUMENT) ? kind
                                                                            : SLEEP_REPEATABLE;
    if ((number == SYS_clock_nanosleep && (arguments[1] & TIMER_ABSTIME)) ||
        (number == SYS_futex && (arguments[1] & FUTEX_OPERATION_BITS) != FUTEX_OPERATION_WAIT))
        return SLEEP_REPEATABLE;
    bool is_pointer = kind == SLEEP_TIMED_BY_TIMESPEC || number == SYS_futex;
    bool is_endless = is_pointer ? !arguments[timeout] : (int32_t)arguments[timeout] < 0;
    return timeout && is_endless ? SLEEP_REPEATABLE : kind;
}

enum sleep_kind sleeping_call_kind(const struct sleeping_call *call)
{
    for (size_t i = 0; i < sizeof calls / sizeof *calls; i++) {
        if (calls[i].number == call->number)
            return refine(call, calls[i].kind, calls[i].timeout);
    }
    return SLEEP_OTHER;
}

uint32_t sleeping_call_digest(const struct sleeping_call *call)
{
    const uint64_t odd_multiplier = UINT64_C(0x9e3779b97f4a7c15);
    uint64_t digest = call->pc * odd_multiplier + call->sp;
    for (size_t i = 1; i < 6; i++)
        digest = digest * odd_multiplier + call->arguments[i];
    return (uint32_t)(digest * odd_multiplier >> 32) | 1;
}
