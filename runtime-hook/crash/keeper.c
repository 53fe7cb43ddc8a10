#include "runtime-hook/crash/keeper.h"

#include <sched.h>
#include <stdalign.h>
#include <sys/wait.h>

#include "runtime-hook/crash/sys.h"

enum {
    KEEPER_COUNT = 4
};

/* Apart from the rooms, so that looking through them touches no page. */
static struct keeper {
    _Atomic int32_t owner; /* the process; 0 if free. A forked child sees its parent's */
    _Atomic int32_t pid;
    _Atomic bool is_ending;
    bool is_awaited;
} keepers[KEEPER_COUNT];

static RARELY_TOUCHED struct keeper_room {
    struct launch launch;
    alignas(16) char stack[8 * 1024];
} keeper_rooms[KEEPER_COUNT];

/* An awaited keeper is released by its waiter, which is still there if an exec fails. */
static bool reap_one(struct keeper *keeper, bool kill_first)
{
    int32_t pid = atomic_load(&keeper->pid);
    bool is_awaited = keeper->is_awaited;
    if (!pid || (is_awaited && !kill_first) || atomic_load(&keeper->owner) != sys_getpid())
        return false;
    if (kill_first)
        SYS(kill, pid, SIGKILL);
    long result =
        SYS(wait4, pid, NULL, __WALL | (kill_first || keeper->is_ending ? 0 : WNOHANG), NULL);
    bool is_reaped = !is_awaited && (result == pid || result == -ECHILD) &&
                     atomic_compare_exchange_strong(&keeper->pid, &pid, 0);
    if (is_reaped)
        keeper_release(keeper);
    return is_reaped;
}

static bool reap_all(bool kill_first)
{
    bool has_reaped = false;
    for (int i = 0; i < KEEPER_COUNT; i++)
        has_reaped |= reap_one(&keepers[i], kill_first);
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
    for (struct keeper *keeper = keepers; keeper < keepers + KEEPER_COUNT; keeper++) {
        if (atomic_load(&keeper->owner) != self) {
            atomic_store(&keeper->pid, 0);
            atomic_store(&keeper->owner, self);
            return keeper;
        }
    }
    return NULL;
}

void keeper_release(struct keeper *keeper)
{
    atomic_store(&keeper->pid, 0);
    atomic_store(&keeper->owner, 0);
}

struct launch *keeper_launch(struct keeper *keeper)
{
    return &keeper_rooms[keeper - keepers].launch;
}

static void keep(void *argument)
{
    struct keeper *keeper = argument;
    struct launch *launch = keeper_launch(keeper);
    sys_sigaction(SIGCHLD, &(struct sys_action){0}, NULL);
    long child = launch_start(launch);
    /* A requester learns of our end when its connection closes. */
    if (launch->requester > 0)
        SYS(dup3, launch->requester, 0, 0);
    launch_close_from(launch->requester >= 0);
    int status = STATUS_UNKNOWN;
    if (child >= 0)
        SYS(wait4, child, &status, 0, NULL);
    keeper->is_ending = true;
    sys_exit(status != 0);
}

bool keeper_start(struct keeper *keeper, bool is_awaited, int exit_signal)
{
    struct keeper_room *room = &keeper_rooms[keeper - keepers];
    keeper->is_awaited = is_awaited;
    keeper->is_ending = false;
    long pid = sys_clone(CLONE_VM | exit_signal, room->stack + sizeof room->stack, keep, keeper);
    if (!launch_check_clone(&room->launch, pid)) {
        keeper_release(keeper);
    } else {
        atomic_store(&keeper->pid, (int32_t)pid);
    }
    return pid >= 0;
}

bool keeper_await(struct keeper *keeper)
{
    int status = STATUS_UNKNOWN;
    while (SYS(wait4, atomic_load(&keeper->pid), &status, __WALL, NULL) == -EINTR)
        continue;
    keeper_release(keeper);
    return status == 0;
}
