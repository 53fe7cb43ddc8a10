/* Which thread holds the pthread mutex that another sleeps on, and whether that goes in a circle.
 */
#include "backtracer/inspect/cause/diagnosis.h"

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
    size_t visited_in; /* the number of the search that first came here, from 1 */
};

/* Condition variables, semaphores and libc's own locks sleep on futexes too, and fail these checks.
 */
static struct wait find_wait(struct capture *capture, const struct wire_thread *record)
{
    struct page_cache *memory = capture->process.memory;
    struct registers registers;
    capture_registers(record, &registers);
    uint64_t arguments[4];
    if (!arch.futex_arguments(memory, &registers, arguments))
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
static size_t blocker_of(const struct capture *capture, const struct wait *wait)
{
    const struct wire_thread *holder =
        wait->is_timed ? NULL : capture_find_record(capture, wait->holder);
    return holder ? (size_t)(holder - capture->records.records) : SIZE_MAX;
}

static void describe_cycle(struct buffer *text, const struct capture *capture,
                           const struct wait *waits, size_t first)
{
    const struct wire_thread *records = capture->records.records;
    buffer_format(text, "deadlock: thread %d \"%.16s\" waits for a mutex", records[first].tid,
                  records[first].name);
    size_t length = 1;
    for (size_t at = first; (at = blocker_of(capture, &waits[at])) != first; length++) {
        if (length < THREADS_NAMED_MAX)
            buffer_format(text, " held by %d \"%.16s\", which waits for one", records[at].tid,
                          records[at].name);
    }
    if (length == 1)
        buffer_add(text, " that it holds itself");
    else if (length <= THREADS_NAMED_MAX)
        buffer_format(text, " held by %d", records[first].tid);
    else
        buffer_format(text, " held by another, in a circle of %zu threads", length);
}

static void report_cycle(struct capture *capture, const struct wait *waits, size_t first)
{
    struct report *report = capture->report;
    AUTO_BUFFER struct buffer text = {0};
    describe_cycle(&text, capture, waits, first);
    /* A crash has a cause of its own, even if that is a supervisor's answer to this. */
    if (report->kind == REPORT_CRASH || report->cause.kind)
        notes_add(&report->notes, NOTE_DEADLOCK, "%s", text.bytes);
    else
        report->cause =
            (struct report_cause){CAUSE_DEADLOCK, arena_string(&report->arena, text.bytes)};
}

void diagnosis_find_waits(struct capture *capture)
{
    size_t count = capture->process.memory ? capture->records.count : 0;
    AUTO_FREE struct wait *waits = alloc_zeroed(count, sizeof *waits);
    for (size_t i = 0; i < count && !deadline_passed(capture->deadline); i++)
        waits[i] = find_wait(capture, &capture->records.records[i]);
    for (size_t i = 0; i < capture->thread_count && count; i++) {
        const struct captured_thread *thread = &capture->threads[i];
        if (thread->record)
            thread->reported->waits_for = waits[thread->record - capture->records.records].holder;
    }

    for (size_t start = 0; start < count; start++) {
        size_t at = start;
        for (; at != SIZE_MAX && !waits[at].visited_in; at = blocker_of(capture, &waits[at]))
            waits[at].visited_in = start + 1;
        if (at != SIZE_MAX && waits[at].visited_in == start + 1)
            report_cycle(capture, waits, at);
    }
}
