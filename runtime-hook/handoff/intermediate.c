#include "runtime-hook/handoff/intermediate.h"

#include <sched.h>
#include <sys/wait.h>

#include "runtime-hook/sys/sys.h"

enum {
    INTERMEDIATE_COUNT = 4
};

/* Apart from the intermediates, so that looking through them touches no page. */
static struct intermediate_state {
    _Atomic int32_t owner; /* the process; 0 if free. A forked child sees its parent's */
    _Atomic int32_t pid;
    _Atomic bool is_ending;
    bool is_awaited;
} states[INTERMEDIATE_COUNT];

static RARELY_TOUCHED struct intermediate intermediates[INTERMEDIATE_COUNT];

/* An awaited intermediate is released by its waiter, which is still there if an exec fails. */
static bool reap_one(struct intermediate_state *state, bool kill_first)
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
    for (int i = 0; i < INTERMEDIATE_COUNT; i++)
        has_reaped |= reap_one(&states[i], kill_first);
    return has_reaped;
}

bool intermediate_reap(void)
{
    return reap_all(false);
}

void intermediate_end_all(void)
{
    reap_all(true);
}

struct intermediate *intermediate_claim(void)
{
    intermediate_reap();
    int32_t self = sys_getpid();
    struct intermediate *intermediate = intermediates;
    for (struct intermediate_state *state = states; state < states + INTERMEDIATE_COUNT;
         state++, intermediate++) {
        if (state->owner != self) {
            state->pid = 0;
            state->is_ending = false;
            state->owner = self;
            intermediate->state = state;
            return intermediate;
        }
    }
    return NULL;
}

void intermediate_release(struct intermediate *intermediate)
{
    intermediate->state->pid = 0;
    intermediate->state->owner = 0;
}

static void run_intermediate(void *argument)
{
    struct intermediate *intermediate = argument;
    struct launch *launch = &intermediate->launch;
    sys_set_handler(SIGCHLD, NULL, 0);
    long child = launch_start(launch);
    /* A requester learns of our end when its connection closes. */
    if (launch->requester > 0)
        SYS(dup3, launch->requester, 0);
    launch_close_from(launch->requester >= 0);
    int status = STATUS_UNKNOWN;
    if (child >= 0)
        SYS(wait4, child, &status);
    intermediate->state->is_ending = true;
    sys_exit(status != 0);
}

bool intermediate_start(struct intermediate *intermediate, bool is_awaited, int exit_signal)
{
    struct intermediate_state *state = intermediate->state;
    state->is_awaited = is_awaited;
    long pid = sys_clone(CLONE_VM | exit_signal, intermediate->stack + sizeof intermediate->stack,
                         run_intermediate, intermediate);
    if (launch_check_clone(&intermediate->launch, pid))
        state->pid = (int32_t)pid;
    return pid >= 0;
}

bool intermediate_await(struct intermediate *intermediate)
{
    int status = STATUS_UNKNOWN;
    while (SYS(wait4, intermediate->state->pid, &status, __WALL) == -EINTR)
        continue;
    intermediate_release(intermediate);
    return status == 0;
}
