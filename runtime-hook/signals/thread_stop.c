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
    SEEN_SIZE = UINT16_MAX + 1,
    SEEN_MAX = 50000,
    /* A stopped thread fills this much of our stack, and the backtracer needs as much for it. */
    MEMORY_PER_THREAD = 12 * 1024,
    MEMORY_DIVISOR = 2, /* the threads' share of what the cgroup has to spare */
};

/* How long to wait, with no thread stopping meanwhile, for a thread that... */
#define TIMEOUT_BLOCKED_ASLEEP MILLISECONDS(20) /* sleeps with our signal blocked */
#define TIMEOUT_BLOCKED MILLISECONDS(200)       /* runs with it blocked, as libc does for moments */
#define TIMEOUT_DELIVERABLE MILLISECONDS(500)   /* only lacks a CPU, or is deep in the kernel */
#define SCAN_INTERVAL MILLISECONDS(2)

enum stop_state {
    UNSEEN,
    UNREACHABLE,
    SETTLED,
    SIGNALLED,
    SIGNALLED_UNQUEUED /* by a signal that does not queue, and so may have merged with another */
};

/* A hash table by thread id. Ids run in sequence, so few of its pages are ever touched. */
static RARELY_TOUCHED int32_t seen_tids[SEEN_SIZE];
static RARELY_TOUCHED uint8_t stop_states[SEEN_SIZE];
static uint32_t seen_count;

static _Atomic(signal_handler *) libc_handler;

struct scan {
    struct report *report;
    uint64_t memory_floor;
    bool is_for_good;
    bool has_request_signal;
    bool stalled; /* the last wait brought nobody, so look at why */

    /* What one pass over the threads has found. */
    bool missed;
    uint32_t awaited; /* signalled, and not stopped yet */
    int32_t timeout;
};

bool thread_stop_is_ours(const siginfo_t *info)
{
    return (info->si_code == SI_QUEUE && info->si_errno == STOP_TAG) ||
           (info->si_signo == STOP_SIGNAL && info->si_code == SI_TKILL &&
            report_lock_use_here() >= LOCKED_FOR_CRASH);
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
static void forget_seen(void)
{
    if (!seen_count)
        return;
    for (size_t i = 0; i < SEEN_SIZE; i++) {
        if (seen_tids[i])
            seen_tids[i] = 0;
    }
    seen_count = 0;
}

/* NULL if the table is full. */
static uint8_t *stop_state_of(int32_t tid)
{
    _Static_assert(SEEN_MAX < SEEN_SIZE, "an empty entry ends every search");
    uint16_t index = (uint16_t)tid;
    while (seen_tids[index] && seen_tids[index] != tid)
        index++;
    if (!seen_tids[index]) {
        if (seen_count == SEEN_MAX)
            return NULL;
        seen_count++;
        seen_tids[index] = tid;
        stop_states[index] = UNSEEN;
    }
    return &stop_states[index];
}

static void settle_stopped(void)
{
    for (const struct stopped_thread *at = stopped_threads_latest(); at; at = at->earlier) {
        uint8_t *state = stop_state_of(at->record.tid);
        if (state)
            *state = SETTLED;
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
static bool prepare_gentle_stop(const struct scan *scan, int32_t tid, struct wire_siginfo *fields)
{
    struct sleeping_call call;
    /* A timed call that a thread is found in can only just have begun, if it was in none before. */
    fields->asleep_ms = thread_list_read_call(tid, &call);
    if (call.number >= 0 && call.number != SYS_execve) {
        fields->call_digest = sleeping_call_digest(&call);
        fields->call_number = call.number;
        fields->first_argument = call.arguments[0];
        return !is_best_left_asleep(&call);
    }
    struct thread_status status = thread_list_inspect(tid);
    if (status.activity != THREAD_RUNNING)
        return true;
    fields->asleep_ms = 1;
    /* It may be on its way into an exec that libc knows nothing of, after which 33 would kill. */
    if (scan->has_request_signal && !(status.blocked_signals & SIGNAL_BIT(REQUEST_SIGNAL)))
        fields->number = REQUEST_SIGNAL;
    return true;
}

static enum stop_state send_stop(struct scan *scan, int32_t tid)
{
    struct report *report = scan->report;
    union {
        siginfo_t info;
        struct wire_siginfo fields;
    } stop = {.info = {.si_signo = STOP_SIGNAL, .si_errno = STOP_TAG, .si_code = SI_QUEUE}};
    if (report->spare_memory - scan->memory_floor < MEMORY_PER_THREAD)
        return UNREACHABLE;
    report->spare_memory -= MEMORY_PER_THREAD;
    if (!scan->is_for_good && !prepare_gentle_stop(scan, tid, &stop.fields)) {
        report->context.flags |= WIRE_THREADS_ASLEEP;
        return SETTLED;
    }
    int32_t pid = report->context.pid;
    long result = SYS(rt_tgsigqueueinfo, pid, tid, stop.fields.number, &stop);
    /* With no tag it looks like one of libc's own, which only a dying process can do without. */
    if ((result == -EPERM || result == -ENOSYS) && scan->is_for_good)
        result = SYS(tgkill, pid, tid, STOP_SIGNAL);
    if (result == -ESRCH) {
        report->spare_memory += MEMORY_PER_THREAD; /* after a fork, the slots hold many such */
        return SETTLED;
    }
    if (result != 0)
        return UNREACHABLE;
    return stop.fields.number == STOP_SIGNAL ? SIGNALLED : SIGNALLED_UNQUEUED;
}

/* 0 for a thread that has exited. A main thread that called pthread_exit stays listed for ever. */
static int32_t timeout_for(int32_t tid)
{
    struct thread_status status = thread_list_inspect(tid);
    enum thread_activity state = status.activity;
    if (state == THREAD_EXITED)
        return 0;
    if (state != THREAD_UNKNOWN && !(status.blocked_signals & SIGNAL_BIT(STOP_SIGNAL)))
        return TIMEOUT_DELIVERABLE;
    return state == THREAD_ASLEEP ? TIMEOUT_BLOCKED_ASLEEP : TIMEOUT_BLOCKED;
}

static void count_thread(int32_t tid, void *argument)
{
    struct scan *scan = argument;
    uint8_t *state = stop_state_of(tid);
    if (!state) {
        scan->missed = true;
        return;
    }
    int32_t timeout = TIMEOUT_DELIVERABLE;
    if (*state == UNSEEN ||
        (*state == SIGNALLED_UNQUEUED && scan->stalled && timeout_for(tid) == TIMEOUT_DELIVERABLE))
        *state = send_stop(scan, tid);
    else if (*state >= SIGNALLED && scan->stalled && scan->timeout < TIMEOUT_DELIVERABLE)
        timeout = timeout_for(tid);
    if (!timeout)
        *state = SETTLED;

    scan->missed |= *state == UNREACHABLE;
    if (*state >= SIGNALLED) {
        scan->awaited++;
        if (timeout > scan->timeout)
            scan->timeout = timeout;
    }
}

void thread_stop_all(struct report *report)
{
    int64_t until = report_step_limit(SECONDS(2));
    struct scan scan = {report, report->spare_memory / MEMORY_DIVISOR,
                        report->context.kind == WIRE_KIND_CRASH};
    /* Even to list the threads takes memory, so somebody must be able to read them. */
    bool has_reader = report->spare_memory >= BACKTRACER_MEMORY_MIN ||
                      (scan.is_for_good && *settings.options.socket);
    if (!has_reader || !thread_stop_install()) {
        report->context.flags |= WIRE_THREADS_MISSED;
        return;
    }
    scan.has_request_signal = dispatch_is_entry(sys_handler_of(REQUEST_SIGNAL));
    forget_seen();

    /* A running thread may create another, so only a pass that finds all stopped is final. */
    for (int64_t last_progress = 0;;) {
        uint32_t stopped = stopped_threads_count();
        if (stopped == thread_list_inspect(report->context.pid).thread_count)
            return;
        uint32_t known = seen_count;
        settle_stopped();
        scan.missed = false;
        scan.awaited = scan.timeout = 0;
        /* To list a thread costs more than to stop it, so the first pass does without. */
        bool listed = thread_list_visit(known, count_thread, &scan);

        int64_t now = sys_now();
        if (!scan.stalled)
            last_progress = now;
        bool is_over =
            scan.awaited ? now - last_progress > scan.timeout : seen_count == known || scan.missed;
        if (known && (is_over || now >= until)) {
            report->context.flags |= (scan.awaited || scan.missed ? WIRE_THREADS_MISSED : 0) |
                                     (listed ? 0 : WIRE_THREADS_UNLISTED);
            return;
        }

        /* Counting thousands again would only take the CPU from those that are on their way. */
        while (stopped_threads_await_more(stopped + scan.awaited, SCAN_INTERVAL) &&
               sys_now() < until)
            continue;
        scan.stalled = stopped_threads_count() == stopped;
    }
}
