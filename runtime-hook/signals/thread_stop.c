#include "runtime-hook/signals/thread_stop.h"

#include <stddef.h>
#include <sys/param.h>
#include <sys/socket.h>

#include "protocol/signal_names.h"
#include "runtime-hook/report/report_lock.h"
#include "runtime-hook/signals/dispatch.h"
#include "runtime-hook/state/settings.h"
#include "runtime-hook/sys/sys.h"
#include "runtime-hook/threads/stopped_threads.h"
#include "runtime-hook/threads/thread_list.h"

enum {
    STOP_TAG = WIRE_MAGIC,
    ROSTER_SIZE = UINT16_MAX + 1,
    ROSTER_MAX = 50000,
    /* A stopped thread fills this much of our stack, and the backtracer needs as much for it. */
    MEMORY_PER_THREAD = 12 * 1024,
    MEMORY_DIVISOR = 2, /* the threads' share of what the cgroup has to spare */
};

/* How long to wait, with no thread stopping meanwhile, for a thread that... */
#define PATIENCE_BLOCKED_ASLEEP MILLISECONDS(20) /* sleeps with our signal blocked */
#define PATIENCE_BLOCKED MILLISECONDS(200)     /* runs with it blocked, as libc does for moments */
#define PATIENCE_DELIVERABLE MILLISECONDS(500) /* only lacks a CPU, or is deep in the kernel */
#define CENSUS_INTERVAL MILLISECONDS(2)

enum standing {
    UNSEEN,
    UNREACHABLE,
    SETTLED,
    SIGNALLED,
    RUNG /* by a signal that does not queue, and so may have merged with another */
};

/* A hash table by thread id. Ids run in sequence, so few of its pages are ever touched. */
static RARELY_TOUCHED int32_t roster[ROSTER_SIZE];
static RARELY_TOUCHED uint8_t standings[ROSTER_SIZE];
static size_t roster_count;

static _Atomic(signal_handler *) libc_handler;

struct census {
    struct incident *incident;
    uint64_t memory_floor;
    bool is_for_good;
    bool has_bell;
    bool stalled; /* the last wait brought nobody, so look at why */

    /* What one pass over the threads has found. */
    bool missed;
    uint32_t awaited; /* signalled, and not parked yet */
    int32_t patience;
};

bool thread_stop_is_ours(const siginfo_t *info)
{
    return (info->si_code == SI_QUEUE && info->si_errno == STOP_TAG) ||
           (info->si_signo == STOP_SIGNAL && info->si_code == SI_TKILL &&
            turn_use_here() >= TURN_CRASH);
}

void thread_stop_pass_on(siginfo_t *info, ucontext_t *context)
{
    signal_handler *theirs = atomic_load(&libc_handler);
    if (theirs)
        theirs(STOP_SIGNAL, info, context);
}

bool thread_stop_install(void)
{
    signal_handler *found = sys_handler_of(STOP_SIGNAL);
    if (found != entry_default)
        atomic_store(&libc_handler, (intptr_t)found > (intptr_t)SIG_IGN ? found : NULL);
    return sys_set_handler(STOP_SIGNAL, entry_default, SA_ONSTACK | SA_RESTART);
}

/* Reading a page that was never written takes no memory. */
static void clear_roster(void)
{
    for (size_t i = 0; roster_count && i < ROSTER_SIZE; i++) {
        if (roster[i]) {
            roster[i] = 0;
            roster_count--;
        }
    }
    roster_count = 0;
}

/* NULL if the roster is full. */
static uint8_t *standing_of(int32_t tid)
{
    for (uint32_t i = 0; i < ROSTER_SIZE; i++) {
        uint16_t index = (uint16_t)(tid + i);
        if (!roster[index] && roster_count < ROSTER_MAX) {
            roster_count++;
            roster[index] = tid;
            standings[index] = UNSEEN;
        }
        if (roster[index] == tid)
            return &standings[index];
        if (!roster[index])
            break;
    }
    return NULL;
}

static void settle_parked(void)
{
    for (const struct parked_thread *at = parking_latest(); at; at = at->earlier) {
        uint8_t *standing = standing_of(at->record.tid);
        if (standing)
            *standing = SETTLED;
    }
}

static bool is_best_left_asleep(const struct sleeping_call *call)
{
    enum sleep_kind kind = sleeping_call_kind(call);
    if (kind != SLEEP_RECEIVING)
        return kind >= SLEEP_TIMED_IN_MS;
    return sys_socket_option((int)call->arguments[0],
                             call->number == SYS_connect ? SO_SNDTIMEO : SO_RCVTIMEO);
}

/* For a process that lives on. False if the thread is to be left alone. */
static bool prepare_gentle_stop(const struct census *census, int32_t tid, struct wire_siginfo *ring)
{
    struct sleeping_call call;
    if (thread_list_read_call(tid, &call) && call.number != SYS_execve) {
        ring->call_digest = sleeping_call_digest(&call);
        ring->call_number = call.number;
        ring->first_argument = call.arguments[0];
        ring->asleep_ms = 1; /* a timed call that it is found in can only just have begun */
        return !is_best_left_asleep(&call);
    }
    uint64_t blocked;
    ring->asleep_ms = thread_list_inspect(tid, &blocked) == THREAD_RUNNING;
    /* It may be on its way into an exec that libc knows nothing of, after which 33 would kill. */
    if (census->has_bell && ring->asleep_ms && !(blocked & SIGNAL_BIT(REQUEST_SIGNAL)))
        ring->number = REQUEST_SIGNAL;
    return true;
}

static enum standing send_stop(struct census *census, int32_t tid)
{
    struct incident *incident = census->incident;
    union {
        siginfo_t info;
        struct wire_siginfo ring;
    } stop = {.info = {.si_signo = STOP_SIGNAL, .si_errno = STOP_TAG, .si_code = SI_QUEUE}};
    if (incident->spare_memory - census->memory_floor < MEMORY_PER_THREAD)
        return UNREACHABLE;
    incident->spare_memory -= MEMORY_PER_THREAD;
    if (!census->is_for_good && !prepare_gentle_stop(census, tid, &stop.ring)) {
        incident->context.flags |= WIRE_THREADS_ASLEEP;
        return SETTLED;
    }
    int32_t pid = incident->context.pid;
    long result = SYS(rt_tgsigqueueinfo, pid, tid, stop.ring.number, &stop);
    /* With no tag it looks like one of libc's own, which only a dying process can do without. */
    if ((result == -EPERM || result == -ENOSYS) && census->is_for_good)
        result = SYS(tgkill, pid, tid, STOP_SIGNAL);
    if (result == -ESRCH)
        return SETTLED;
    if (result != 0)
        return UNREACHABLE;
    return stop.ring.number == STOP_SIGNAL ? SIGNALLED : RUNG;
}

/* 0 for a thread that has exited. A main thread that called pthread_exit stays listed for ever. */
static int32_t patience_for(int32_t tid)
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
    uint8_t *standing = standing_of(tid);
    if (!standing) {
        census->missed = true;
        return;
    }
    int32_t patience = PATIENCE_DELIVERABLE;
    if (*standing == UNSEEN ||
        (*standing == RUNG && census->stalled && patience_for(tid) == PATIENCE_DELIVERABLE))
        *standing = send_stop(census, tid);
    else if (*standing >= SIGNALLED && census->stalled && census->patience < PATIENCE_DELIVERABLE)
        patience = patience_for(tid);
    if (!patience)
        *standing = SETTLED;

    census->missed |= *standing == UNREACHABLE;
    if (*standing >= SIGNALLED) {
        census->awaited++;
        if (patience > census->patience)
            census->patience = patience;
    }
}

void thread_stop_all(struct incident *incident)
{
    int64_t until = incident_step_limit(SECONDS(2));
    struct census census = {incident, incident->spare_memory / MEMORY_DIVISOR,
                            incident->context.kind == WIRE_KIND_CRASH};
    /* Even to list the threads takes memory, so somebody must be able to read them. */
    bool has_reader = incident->spare_memory >= BACKTRACER_MEMORY_MIN ||
                      (census.is_for_good && *settings.options.socket);
    if (!has_reader || !thread_stop_install()) {
        incident->context.flags |= WIRE_THREADS_MISSED;
        return;
    }
    census.has_bell = !census.is_for_good && dispatch_is_entry(sys_handler_of(REQUEST_SIGNAL));
    clear_roster();

    /* A running thread may create another, so only a pass that finds all stopped is final. */
    for (int64_t last_progress = 0;;) {
        if (!census.stalled)
            last_progress = sys_now();
        uint32_t parked = parking_count();
        size_t known = roster_count;
        settle_parked();
        census.missed = false;
        census.awaited = census.patience = 0;
        bool listed = thread_list_visit(count_thread, &census);

        int64_t now = sys_now();
        bool is_over = census.awaited ? now - last_progress > census.patience
                                      : roster_count == known || census.missed;
        if (is_over || now >= until) {
            incident->context.flags |= (census.awaited || census.missed ? WIRE_THREADS_MISSED : 0) |
                                       (listed ? 0 : WIRE_THREADS_UNLISTED);
            return;
        }

        /* Counting thousands again would only take the CPU from those that are on their way. */
        while (parking_await_more(parked + census.awaited, CENSUS_INTERVAL) && sys_now() < until)
            continue;
        census.stalled = parking_count() == parked;
    }
}
