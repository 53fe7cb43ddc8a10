#include "runtime-hook/crash/keeper.h"

#include <sched.h>
#include <stdalign.h>
#include <sys/wait.h>

#include "runtime-hook/crash/sys.h"
#include "runtime-hook/crash/thread_stop.h"

enum {
    KEEPER_COUNT = 4
};

/* Apart from the rooms, so that looking through them touches no page. */
static struct keeper {
    _Atomic int32_t owner; /* the process; 0 if free. A forked child sees its parent's */
    _Atomic int32_t pid;
    bool is_awaited;
} keepers[KEEPER_COUNT];

RARELY_TOUCHED struct keeper_room {
    struct launch launch;
    alignas(16) char stack[24 * 1024];
} keeper_rooms[KEEPER_COUNT];

/* An awaited keeper is released by its waiter, which is still there if an exec fails. */
static void reap_one(struct keeper *keeper, bool kill_first)
{
    int32_t pid = atomic_load(&keeper->pid);
    bool is_awaited = keeper->is_awaited;
    if (!pid || (is_awaited && !kill_first) || atomic_load(&keeper->owner) != sys_getpid())
        return;
    if (kill_first)
        SYS(kill, pid, SIGKILL);
    long result = SYS(wait4, pid, NULL, __WALL | (kill_first ? 0 : WNOHANG), NULL);
    if (!is_awaited && (result == pid || result == -ECHILD) &&
        atomic_compare_exchange_strong(&keeper->pid, &pid, 0))
        keeper_release(keeper);
}

void keeper_reap(void)
{
    for (int i = 0; i < KEEPER_COUNT; i++)
        reap_one(&keepers[i], false);
}

void keeper_end_all(void)
{
    for (int i = 0; i < KEEPER_COUNT; i++)
        reap_one(&keepers[i], true);
    /*
     * A keeper's last signal may be waiting for another thread, and would outlive the exec. A
     * change of mask makes the kernel hand it to this one.
     */
    uint64_t mask;
    sys_sigprocmask(SIG_SETMASK, ALL_SIGNALS, &mask);
    sys_sigprocmask(SIG_SETMASK, mask, NULL);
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

static void keep(void *launch)
{
    sys_sigaction(SIGCHLD, &(struct sys_action){0}, NULL);
    long child = launch_start(launch);
    launch_close_from(0);
    int status = STATUS_UNKNOWN;
    if (child >= 0)
        SYS(wait4, child, &status, 0, NULL);
    sys_exit(status != 0);
}

bool keeper_start(struct keeper *keeper, bool is_awaited)
{
    struct keeper_room *room = &keeper_rooms[keeper - keepers];
    keeper->is_awaited = is_awaited;
    long pid = arch_clone(CLONE_VM | (is_awaited ? 0 : STOP_SIGNAL),
                          room->stack + sizeof room->stack, keep, &room->launch);
    if (pid < 0) {
        room->launch.clone_error = pid;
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
