#include "runtime-hook/crash/thread_stop.h"

#include <stddef.h>
#include <sys/param.h>

#include "protocol/signal_names.h"
#include "runtime-hook/crash/bell.h"
#include "runtime-hook/crash/keeper.h"
#include "runtime-hook/crash/parking.h"
#include "runtime-hook/crash/sys.h"
#include "runtime-hook/crash/thread_list.h"

enum {
    STOP_TAG = WIRE_MAGIC,
    ROSTER_SIZE = 1 << 16,
    ROSTER_MAX = 50000,
};

/* How long to wait, with no thread stopping meanwhile, for a thread that... */
#define PATIENCE_BLOCKED_ASLEEP MILLISECONDS(20) /* sleeps with our signal blocked */
#define PATIENCE_BLOCKED MILLISECONDS(200)     /* runs with it blocked, as libc does for moments */
#define PATIENCE_DELIVERABLE MILLISECONDS(500) /* only lacks a CPU, or is deep in the kernel */
#define CENSUS_INTERVAL MILLISECONDS(2)

enum standing {
    UNSEEN,
    SIGNALLED,
    UNREACHABLE,
    SETTLED
};

/* A hash table by thread id. Ids run in sequence, so few of its pages are ever touched. */
RARELY_TOUCHED struct roster_entry {
    uint32_t tid : 30;
    uint32_t standing : 2;
} roster[ROSTER_SIZE];
static size_t roster_count;
static uint32_t roster_lowest; /* the part that is in use */
static uint32_t roster_highest;

static _Atomic(signal_handler *) libc_handler;
static atomic_bool is_for_good;

/* One pass over the threads. */
struct census {
    int32_t pid;
    bool stalled;     /* the last wait brought nobody, so look at why */
    uint32_t awaited; /* signalled, and not parked yet */
    bool missed;
    int64_t patience;
};

static void on_stop_signal(int number, siginfo_t *info, void *context)
{
    signal_handler *theirs = atomic_load(&libc_handler);
    if ((info->si_code == SI_QUEUE && info->si_errno == STOP_TAG) ||
        (info->si_code == SI_TKILL && is_for_good))
        parking_enter(context, 0);
    else if (info->si_code > 0)
        keeper_reap();
    else if (!bell_answer(info, context) && theirs)
        theirs(number, info, context);
}

void thread_stop_install(void)
{
    struct sys_action found = {0};
    sys_sigaction(STOP_SIGNAL, NULL, &found);
    if (found.handler == on_stop_signal)
        return;
    atomic_store(&libc_handler,
                 (uintptr_t)found.handler > (uintptr_t)SIG_IGN ? found.handler : NULL);
    struct sys_action action = sys_action_for(on_stop_signal, SA_ONSTACK | SA_RESTART);
    sys_sigaction(STOP_SIGNAL, &action, NULL);
}

static void clear_roster(void)
{
    for (uint32_t i = roster_lowest; roster_count && i <= roster_highest && i < ROSTER_SIZE; i++)
        roster[i] = (struct roster_entry){0};
    roster_count = 0;
    roster_lowest = ROSTER_SIZE;
    roster_highest = 0;
}

/* NULL if the roster is full. */
static struct roster_entry *roster_entry_for(int32_t tid)
{
    for (uint32_t i = 0; i < ROSTER_SIZE; i++) {
        struct roster_entry *entry = &roster[((uint32_t)tid + i) % ROSTER_SIZE];
        if (entry->tid == tid)
            return entry;
        if (entry->tid)
            continue;
        if (roster_count == ROSTER_MAX)
            return NULL;
        roster_count++;
        roster_lowest = MIN(roster_lowest, (uint32_t)(entry - roster));
        roster_highest = MAX(roster_highest, (uint32_t)(entry - roster));
        entry->tid = (uint32_t)tid;
        return entry;
    }
    return NULL;
}

static void settle_parked(void)
{
    for (const struct parked_thread *at = parking_latest(); at; at = at->earlier) {
        struct roster_entry *entry = roster_entry_for(at->record.tid);
        if (entry)
            entry->standing = SETTLED;
    }
}

static enum standing send_stop(int32_t pid, int32_t tid)
{
    siginfo_t info = {.si_signo = STOP_SIGNAL, .si_errno = STOP_TAG, .si_code = SI_QUEUE};
    info.si_pid = pid;
    long result = SYS(rt_tgsigqueueinfo, pid, tid, STOP_SIGNAL, &info);
    /* With no tag it looks like one of libc's own, which only a dying process can do without. */
    if ((result == -EPERM || result == -ENOSYS) && is_for_good)
        result = SYS(tgkill, pid, tid, STOP_SIGNAL);
    if (result == -ESRCH)
        return SETTLED;
    return result == 0 ? SIGNALLED : UNREACHABLE;
}

/* 0 for a thread that has exited. A main thread that called pthread_exit stays listed for ever. */
static int64_t patience_for(int32_t tid)
{
    uint64_t blocked;
    enum thread_activity state = thread_list_inspect(tid, &blocked);
    if (state == THREAD_EXITED)
        return 0;
    if (state != THREAD_UNKNOWN && !(blocked & SIGNAL_BIT(STOP_SIGNAL)))
        return PATIENCE_DELIVERABLE;
    return state == THREAD_ASLEEP ? PATIENCE_BLOCKED_ASLEEP : PATIENCE_BLOCKED;
}

static void count_thread(int32_t tid, void *argument)
{
    struct census *census = argument;
    struct roster_entry *entry = roster_entry_for(tid);
    int64_t patience = PATIENCE_DELIVERABLE;
    if (entry && entry->standing == UNSEEN) {
        entry->standing = send_stop(census->pid, tid);
    } else if (entry && entry->standing == SIGNALLED && census->stalled &&
               census->patience < PATIENCE_DELIVERABLE) {
        patience = patience_for(tid);
        if (!patience)
            entry->standing = SETTLED;
    }

    if (!entry || entry->standing == UNREACHABLE) {
        census->missed = true;
    } else if (entry->standing == SIGNALLED) {
        census->awaited++;
        if (patience > census->patience)
            census->patience = patience;
    }
}

/* Counting thousands of threads again would only take the CPU from those that are on their way. */
static void wait_while_arriving(uint32_t count, int64_t until)
{
    uint32_t before;
    do {
        before = parking_count();
        parking_wait_for(count, sys_now() + CENSUS_INTERVAL);
    } while (parking_count() > before && parking_count() < count && sys_now() < until);
}

uint32_t thread_stop_all(int64_t until, bool for_good)
{
    is_for_good = for_good;
    thread_stop_install();
    clear_roster();

    /* A running thread may create another, so only a pass that finds all stopped is final. */
    int64_t last_progress = sys_now();
    for (bool stalled = false;;) {
        uint32_t parked = parking_count();
        size_t known = roster_count;
        settle_parked();
        struct census census = {.pid = sys_getpid(), .stalled = stalled};
        bool listed = thread_list_visit(count_thread, &census);

        int64_t now = sys_now();
        bool all_stopped = !census.awaited && (roster_count == known || census.missed);
        bool given_up = now >= until || (census.awaited && now - last_progress > census.patience);
        if (all_stopped || given_up) {
            return (census.awaited || census.missed ? WIRE_THREADS_MISSED : 0) |
                   (listed ? 0 : WIRE_THREADS_UNLISTED);
        }

        wait_while_arriving(parked + census.awaited, until);
        stalled = parking_count() == parked;
        if (!stalled)
            last_progress = sys_now();
    }
}
