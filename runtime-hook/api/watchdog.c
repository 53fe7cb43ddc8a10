/*
 * Watchdogs. A beat only stores a word; one thread, which runs while there is anything to watch,
 * takes the beats away and keeps the time. A forked child knows its parent's by their pid.
 */
#include <pthread.h>
#include <stdalign.h>
#include <sys/param.h>
#include <sys/prctl.h>

#include "runtime-hook/api/inquest.h"
#include "runtime-hook/api/records.h"
#include "runtime-hook/signals/live.h"
#include "runtime-hook/sys/sys.h"

enum {
    WATCHDOGS_MAX = 4096,
    LOOKS_PER_LIMIT = 8,
    CACHE_LINE = 64
};

#define NO_INTERVAL UINT64_MAX

enum pulse {
    PULSE_IDLE,
    PULSE_BEATEN,
    PULSE_AWAITED /* stored by the watcher alone */
};

struct inquest_watchdog {
    alignas(CACHE_LINE) _Atomic uint64_t pulse;
    _Atomic int32_t pid; /* 0 if the slot is free */
    _Atomic int32_t tid; /* 0 once the thread has exited */
    uint64_t limit;
    int64_t beat_seen_at;
    int64_t time_left;
    bool is_reported; /* this stall */
    char name[WIRE_LABEL_SIZE];
};

static struct {
    _Atomic int32_t lock;
    int32_t watcher_pid;      /* of the process in which the watcher runs */
    _Atomic uint32_t changes; /* a futex that wakes it */
    bool has_exit_key;
    pthread_key_t exit_key;
    _Atomic(void *) table;
    inquest_watchdog *end; /* of the slots that were ever used */
    _Atomic(inquest_watchdog *) being_reported;
} registry;

static void wake_watcher(void)
{
    registry.changes++;
    sys_futex_wake(&registry.changes);
}

static void unlock_after_change(void)
{
    records_unlock(&registry.lock);
    wake_watcher();
}

static void on_thread_exit(void *table)
{
    int32_t self = sys_gettid();
    records_lock(&registry.lock);
    for (inquest_watchdog *dog = table; dog < registry.end; dog++) {
        if (dog->tid == self) {
            dog->pulse = PULSE_IDLE;
            dog->tid = 0;
        }
    }
    unlock_after_change();
}

static bool has_stalled(inquest_watchdog *dog, int64_t now, uint64_t watched)
{
    uint64_t pulse = PULSE_BEATEN;
    if (atomic_compare_exchange_strong(&dog->pulse, &pulse, PULSE_AWAITED)) {
        dog->beat_seen_at = now;
        dog->time_left = dog->limit;
        dog->is_reported = false;
    }
    return pulse == PULSE_AWAITED && !dog->is_reported && (dog->time_left -= (int64_t)watched) <= 0;
}

/* Called with the lock, which it gives up. */
static void report(inquest_watchdog *dog)
{
    struct wire_stall stall = {.ms = (sys_now() - dog->beat_seen_at) / MILLISECONDS(1)};
    records_copy_label(stall.name, dog->name);
    struct live_request request = {
        .kind = WIRE_KIND_STALL,
        .output = LIVE_TO_OUTPUT,
        .selected_tid = dog->tid,
        .subject = {(uintptr_t)&stall, sizeof stall},
        .condition = &dog->pulse,
        .expected = PULSE_AWAITED,
    };
    dog->is_reported = true;
    registry.being_reported = dog;
    records_unlock(&registry.lock);
    live_report_and_wait(&request);
    registry.being_reported = NULL;
}

/* Returns how long to sleep, or NO_INTERVAL if the watcher is to end. */
static uint64_t look(int32_t pid, uint64_t watched)
{
    uint64_t interval = NO_INTERVAL;
    inquest_watchdog *stalled = NULL;
    records_lock(&registry.lock);
    int64_t now = sys_now();
    for (inquest_watchdog *dog = registry.table; dog < registry.end; dog++) {
        if (dog->pid != pid || !dog->tid)
            continue;
        interval = MIN(interval, dog->limit / LOOKS_PER_LIMIT);
        if (has_stalled(dog, now, watched) && !stalled)
            stalled = dog;
    }
    if (stalled) {
        report(stalled);
        return 0;
    }
    if (interval == NO_INTERVAL)
        registry.watcher_pid = 0;
    records_unlock(&registry.lock);
    return interval;
}

static void *watch(void *unused)
{
    SYS(prctl, PR_SET_NAME, "inquest-watch");
    int32_t pid = sys_getpid();
    for (uint64_t watched = 0;;) {
        uint32_t changes = registry.changes;
        uint64_t interval = look(pid, watched);
        if (interval == NO_INTERVAL)
            return unused;
        int64_t start = sys_now();
        sys_futex_wait(&registry.changes, changes, start + interval);
        /* What we overslept does not count: the whole process may have been suspended. */
        watched = sys_now() - start;
        watched = MIN(watched, interval);
    }
}

/* Returns 0 or an errno. libc's full set spares the signals that setuid() needs handled. */
static int start_watcher(void)
{
    sigset_t all;
    sigfillset(&all);
    uint64_t mask;
    sys_sigprocmask(SIG_BLOCK, sigset_bits(&all), &mask);
    pthread_t watcher;
    int error = pthread_create(&watcher, NULL, watch, NULL);
    sys_sigprocmask(SIG_SETMASK, mask, NULL);
    return error ? error : pthread_detach(watcher);
}

/* Readies all that a watchdog needs. Returns 0 or an errno. */
static int prepare(int32_t pid)
{
    int error = registry.has_exit_key ? 0 : pthread_key_create(&registry.exit_key, on_thread_exit);
    registry.has_exit_key = !error;
    if (!error)
        error = pthread_setspecific(registry.exit_key, registry.table);
    if (error || registry.watcher_pid == pid)
        return error;
    registry.being_reported = NULL;
    error = start_watcher();
    registry.watcher_pid = error ? 0 : pid;
    return error;
}

inquest_watchdog *inquest_watchdog_start(const char *name, unsigned stall_ms)
{
    if (!stall_ms) {
        sys_fail(EINVAL);
        return NULL;
    }
    inquest_watchdog *table = records_map_once(&registry.table, WATCHDOGS_MAX * sizeof *table);
    if (!table || !records_lock(&registry.lock))
        return NULL;
    inquest_watchdog *dog = table;
    while (dog < registry.end && dog->pid)
        dog++;
    int32_t pid = sys_getpid();
    int error = dog == table + WATCHDOGS_MAX ? ENOSPC : prepare(pid);
    if (!error) {
        records_copy_label(dog->name, name);
        dog->limit = MILLISECONDS(stall_ms);
        dog->pulse = PULSE_BEATEN;
        dog->tid = sys_gettid();
        dog->pid = pid;
        registry.end = MAX(registry.end, dog + 1);
    }
    unlock_after_change();
    if (error)
        sys_fail(error);
    return error ? NULL : dog;
}

void inquest_watchdog_beat(inquest_watchdog *watchdog)
{
    if (watchdog)
        atomic_store_explicit(&watchdog->pulse, PULSE_BEATEN, memory_order_relaxed);
}

void inquest_watchdog_idle(inquest_watchdog *watchdog)
{
    if (watchdog)
        atomic_store_explicit(&watchdog->pulse, PULSE_IDLE, memory_order_relaxed);
}

void inquest_watchdog_stop(inquest_watchdog *watchdog)
{
    if (!watchdog)
        return;
    watchdog->pulse = PULSE_IDLE;
    /* A program that recovers and exits at once would take the unwritten report with it. */
    while (watchdog->pid == sys_getpid() && registry.being_reported == watchdog)
        sys_sleep(MILLISECONDS(1));
    watchdog->pid = 0;
    wake_watcher();
}
