#include "runtime-hook/handoff/intermediate.h"

#include <sched.h>
#include <sys/wait.h>

#include "runtime-hook/sys/sys.h"

enum {
    KEEPER_COUNT = 4
};

/* Apart from the keepers, so that looking through them touches no page. */
static struct keeper_state {
    _Atomic int32_t owner; /* the process; 0 if free. A forked child sees its parent's */
    _Atomic int32_t pid;
    _Atomic bool is_ending;
    bool is_awaited;
} states[KEEPER_COUNT];

static RARELY_TOUCHED struct keeper keepers[KEEPER_COUNT];

/* An awaited keeper is released by its waiter, which is still there if an exec fails. */
static bool reap_one(struct keeper_state *state, bool kill_first)
{
    int32_t pid = state->pid;
    bool is_awaited = state->is_awaited;
    if (!pid || (is_awaited && !kill_first) || state->owner != sys_getpid())
        return false;
    if (kill_first)
        SYS(kill, pid, SIGKILL);
    long result = SYS(wait4, pid, NULL, __WALL | (kill_first || state->is_ending ? 0 : WNOHANG));
    bool is_reaped = !is_awaited && (result == pid || result == -ECHILD) &&
                     atomic_compare_exchange_strong(&state->pid, &pid, 0);
    if (is_reaped)
        state->owner = 0;
    return is_reaped;
}

static bool reap_all(bool kill_first)
{
    bool has_reaped = false;
    for (int i = 0; i < KEEPER_COUNT; i++)
        has_reaped |= reap_one(&states[i], kill_first);
    return has_reaped;
}

bool keeper_reap(void)
{
    return reap_all(false);
}

void keeper_end_all(void)
{
    reap_all(true);
}

struct keeper *keeper_claim(void)
{
    keeper_reap();
    int32_t self = sys_getpid();
    struct keeper *keeper = keepers;
    for (struct keeper_state *state = states; state < states + KEEPER_COUNT; state++, keeper++) {
        if (state->owner != self) {
            state->pid = 0;
            state->is_ending = false;
            state->owner = self;
            keeper->state = state;
            return keeper;
        }
    }
    return NULL;
}

void keeper_release(struct keeper *keeper)
{
    keeper->state->pid = 0;
    keeper->state->owner = 0;
}

static void keep(void *argument)
{
    struct keeper *keeper = argument;
    struct launch *launch = &keeper->launch;
    sys_set_handler(SIGCHLD, NULL, 0);
    long child = launch_start(launch);
    /* A requester learns of our end when its connection closes. */
    if (launch->requester > 0)
        SYS(dup3, launch->requester, 0);
    launch_close_from(launch->requester >= 0);
    int status = STATUS_UNKNOWN;
    if (child >= 0)
        SYS(wait4, child, &status);
    keeper->state->is_ending = true;
    sys_exit(status != 0);
}

bool keeper_start(struct keeper *keeper, bool is_awaited, int exit_signal)
{
    struct keeper_state *state = keeper->state;
    state->is_awaited = is_awaited;
    long pid =
        sys_clone(CLONE_VM | exit_signal, keeper->stack + sizeof keeper->stack, keep, keeper);
    if (launch_check_clone(&keeper->launch, pid))
        state->pid = (int32_t)pid;
    return pid >= 0;
}

bool keeper_await(struct keeper *keeper)
{
    int status = STATUS_UNKNOWN;
    while (SYS(wait4, keeper->state->pid, &status, __WALL) == -EINTR)
        continue;
    keeper_release(keeper);
    return status == 0;
}
