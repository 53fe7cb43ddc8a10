#include "runtime-hook/sys/sandbox.h"

#include <fcntl.h>
#include <sched.h>
#include <stdalign.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#include "runtime-hook/sys/sys.h"

/* The one that libc's realpath() makes. */
#ifdef SYS_readlink
#define SYS_READLINK SYS_readlink
#else
#define SYS_READLINK SYS_readlinkat
#endif

enum {
    OWN_PID = INT16_MIN,
    MODE_FILTER = 2,
    DUMPABLE = 1
};

#define CALL_ROW(name, argument) {SYS_##name, argument},
static const struct {
    int16_t number;
    int16_t first_argument;
} calls[CALL_COUNT] = {TRUSTED_CALLS(CALL_ROW) TRIED_CALLS(CALL_ROW)};

_Atomic uint64_t sandbox_deadly_calls;

bool sandbox_is_dumpable(void)
{
    return SYS(prctl, PR_GET_DUMPABLE) == DUMPABLE;
}

bool sandbox_kills(const struct system_call *call)
{
    for (uint64_t deadly = sandbox_deadly_calls; deadly; deadly &= deadly - 1) {
        if (calls[__builtin_ctzll(deadly) % CALL_COUNT].number == call->number)
            return true;
    }
    return filters_latest && filters_judge(filters_latest, call) == VERDICT_KILLS;
}

static void describe(struct system_call *call, size_t index)
{
    long first = calls[index].first_argument;
    *call = (struct system_call){calls[index].number,
                                 {first == OWN_PID ? sys_getpid() : first, -1, -1, -1}};
}

uint64_t sandbox_calls_with(enum verdict verdict, const struct filter *filter)
{
    uint64_t found = sandbox_deadly_calls;
    for (size_t i = 0; filter && i < CALL_COUNT; i++) {
        struct system_call call;
        describe(&call, i);
        found |= (uint64_t)(filters_judge(filter, &call) >= verdict) << i;
    }
    return found;
}

bool sandbox_lets_handlers_return(void)
{
    static const struct system_call call = {SYS_rt_sigreturn};
    return !sandbox_kills(&call);
}

/* The child shares our memory, so `*next` still says at which call it died. */
static void try_from(void *argument)
{
    for (volatile size_t *next = argument; *next < CALL_COUNT; ++*next) {
        struct system_call call;
        describe(&call, *next);
        sys_call(&call);
    }
    sys_exit(0);
}

long sandbox_try_calls(void)
{
    if (SYS(prctl, PR_GET_SECCOMP) != MODE_FILTER)
        return 0;
    /* A child that dumped core would leave a file, and before Linux 5.16 take us with it. */
    bool is_dumpable = sandbox_is_dumpable();
    if (is_dumpable && SYS(prctl, PR_SET_DUMPABLE, 0) < 0)
        return 0;
    long child = 0;
    for (size_t next = CALL_FIRST_TRIED; next < CALL_COUNT; next++) {
        alignas(16) char stack[2048];
        child = sys_clone(CLONE_VM | CLONE_VFORK, stack + sizeof stack, try_from, &next);
        if (child < 0)
            break;
        SYS(wait4, child, NULL, __WALL);
        if (next < CALL_COUNT)
            sandbox_deadly_calls |= UINT64_C(1) << next;
    }
    if (is_dumpable)
        SYS(prctl, PR_SET_DUMPABLE, DUMPABLE);
    return child < 0 ? child : 0;
}
