/*
 * Which thread holds the pthread mutex that another sleeps on, and whether that goes in a circle.
 * A runtime's reader may already have said who holds a monitor, which counts likewise.
 */
#include "backtracer/inspect/inspection.h"

#include <linux/futex.h>

#include "backtracer/arch/arch.h"
#include "backtracer/base/alloc.h"

enum {
    LOCKED_WITH_WAITERS = 2,
    LOCK_PI2 = 13,
    KIND_BITS = 0x3ff,
    TID_MAX = 1 << 22, /* the kernel's limit. A larger owner is some other data, and is not shown */
    THREADS_NAMED_MAX = 8
};

/* The start of glibc's pthread_mutex_t, which static initialisers have fixed for good. */
struct mutex {
    uint32_t lock;
    uint32_t count;
    int32_t owner;
    uint32_t users;
    uint32_t kind;
};

struct wait {
    int32_t holder;
    bool is_timed;
    bool is_for_monitor;
    size_t visited_in; /* the number of the search that first came here, from 1 */
};

/* Condition variables, semaphores and libc's own locks sleep on futexes too, and fail these checks.
 */
static struct wait find_wait(struct inspection *inspection, const struct thread *thread)
{
    struct page_cache *memory = inspection->process->memory;
    uint64_t arguments[4];
    if (thread->state != THREAD_STOPPED ||
        !arch.futex_arguments(memory, &thread->registers, arguments))
        return (struct wait){0};

    int operation = (int)arguments[1] & FUTEX_CMD_MASK;
    uint32_t expected = (uint32_t)arguments[2];
    bool is_wait = operation == FUTEX_WAIT || operation == FUTEX_WAIT_BITSET;
    bool is_lock = operation == FUTEX_LOCK_PI || operation == LOCK_PI2 ||
                   (is_wait && (expected == LOCKED_WITH_WAITERS || (expected & FUTEX_WAITERS)));
    struct mutex mutex;
    if (!is_lock || !page_cache_read(memory, arguments[0], &mutex, sizeof mutex) ||
        mutex.owner <= 0 || mutex.owner > TID_MAX || !mutex.users ||
        (mutex.kind & ~(uint32_t)KIND_BITS) ||
        (mutex.lock != LOCKED_WITH_WAITERS &&
         (mutex.lock & FUTEX_TID_MASK) != (uint32_t)mutex.owner))
        return (struct wait){0};
    return (struct wait){mutex.owner, arguments[3]};
}

/* The index of the thread that this one will wait for without end, or SIZE_MAX. */
static size_t blocker_of(const struct threads *threads, const struct wait *wait)
{
    const struct thread *holder = wait->is_timed ? NULL : threads_find(threads, wait->holder);
    return holder ? (size_t)(holder - threads->all) : SIZE_MAX;
}

static const char *lock_of(const struct wait *wait)
{
    return wait->is_for_monitor ? "a monitor" : "a mutex";
}

static void describe_cycle(struct buffer *text, const struct threads *threads,
                           const struct wait *waits, size_t first)
{
    const struct thread *all = threads->all;
    buffer_format(text, "deadlock: thread %d \"%s\" waits for %s", all[first].tid, all[first].name,
                  lock_of(&waits[first]));
    bool was_monitor = waits[first].is_for_monitor;
    size_t length = 1;
    for (size_t at = first; (at = blocker_of(threads, &waits[at])) != first; length++) {
        if (length < THREADS_NAMED_MAX)
            buffer_format(text, " held by %d \"%s\", which waits for %s", all[at].tid, all[at].name,
                          waits[at].is_for_monitor == was_monitor ? "one" : lock_of(&waits[at]));
        was_monitor = waits[at].is_for_monitor;
    }
    if (length == 1)
        buffer_add(text, " that it holds itself");
    else if (length <= THREADS_NAMED_MAX)
        buffer_format(text, " held by %d", all[first].tid);
    else
        buffer_format(text, " held by another, in a circle of %zu threads", length);
}

static void report_cycle(struct inspection *inspection, const struct wait *waits, size_t first)
{
    struct report *report = inspection->report;
    AUTO_BUFFER struct buffer text = {0};
    describe_cycle(&text, &inspection->snapshot->threads, waits, first);
    /* A crash has a cause of its own, even if that is a supervisor's answer to this. */
    if (report->kind == REPORT_CRASH || report->cause.kind)
        notes_add(&report->notes, NOTE_DEADLOCK, "%s", text.bytes);
    else
        report->cause =
            (struct report_cause){CAUSE_DEADLOCK, arena_string(&report->arena, text.bytes)};
}

void inspect_waits(struct inspection *inspection)
{
    const struct threads *threads = &inspection->snapshot->threads;
    size_t count = threads->count;
    AUTO_FREE struct wait *waits = alloc_zeroed(count, sizeof *waits);
    for (size_t i = 0; i < count && !deadline_passed(inspection->snapshot->deadline); i++)
        waits[i] = find_wait(inspection, &threads->all[i]);
    for (size_t i = 0; i < inspection->report->thread_count; i++) {
        struct report_thread *reported = inspection->report->threads[i];
        const struct thread *thread = threads_find(threads, reported->tid);
        if (!thread)
            continue;
        struct wait *wait = &waits[thread - threads->all];
        if (reported->waits_for)
            *wait = (struct wait){reported->waits_for, .is_for_monitor = true};
        reported->waits_for = wait->holder;
    }

    for (size_t start = 0; start < count; start++) {
        size_t at = start;
        for (; at != SIZE_MAX && !waits[at].visited_in; at = blocker_of(threads, &waits[at]))
            waits[at].visited_in = start + 1;
        if (at != SIZE_MAX && waits[at].visited_in == start + 1)
            report_cycle(inspection, waits, at);
    }
}
