/* Circles of threads that wait for each other. */
#include "backtracer/inspect/waits/waits.h"

#include "backtracer/base/alloc.h"
#include "backtracer/target/sleepers.h"

enum {
    THREADS_NAMED_MAX = 8
};

size_t deadlocks_blocker(const struct threads *threads, const struct futex_wait *wait)
{
    const struct thread *holder =
        wait->is_timed || !wait->tid ? NULL : threads_find(threads, wait->tid);
    return holder ? (size_t)(holder - threads->all) : SIZE_MAX;
}

/* Up to the thread that is waited for. */
static void add_wait(struct buffer *text, enum wait_kind kind, enum wait_kind previous)
{
    if (kind == WAIT_JOIN)
        buffer_add(text, "waits to join");
    else
        buffer_format(text, "waits for %s held by", kind == previous ? "one" : wait_noun(kind));
}

static void describe_cycle(struct buffer *text, const struct threads *threads,
                           const struct futex_wait *waits, size_t first)
{
    const struct thread *all = threads->all;
    enum wait_kind previous = waits[first].kind;
    buffer_format(text, "deadlock: thread %d \"%s\" ", all[first].tid, all[first].name);
    if (deadlocks_blocker(threads, &waits[first]) == first && previous != WAIT_JOIN) {
        buffer_format(text, "waits for %s that it holds itself", wait_noun(previous));
        return;
    }
    add_wait(text, previous, WAIT_UNKNOWN);
    size_t length = 1;
    for (size_t at = first; (at = deadlocks_blocker(threads, &waits[at])) != first; length++) {
        if (length < THREADS_NAMED_MAX) {
            buffer_format(text, " %d \"%s\", which ", all[at].tid, all[at].name);
            add_wait(text, waits[at].kind, previous);
        }
        previous = waits[at].kind;
    }
    if (length <= THREADS_NAMED_MAX)
        buffer_format(text, " %d", all[first].tid);
    else
        buffer_format(text, " another, in a circle of %zu threads", length);
}

/* What we know of a thread that was left asleep is stale if it has woken since. */
static bool has_held_still(struct inspection *inspection, const struct futex_wait *waits,
                           size_t first)
{
    const struct threads *threads = &inspection->snapshot->threads;
    size_t at = first;
    do {
        const struct thread *thread = &threads->all[at];
        if (thread->state != THREAD_STOPPED && waits[at].kind != WAIT_MONITOR &&
            sleeper_has_woken(inspection->process->target, thread))
            return false;
    } while ((at = deadlocks_blocker(threads, &waits[at])) != first);
    return true;
}

static void report_cycle(struct inspection *inspection, const struct futex_wait *waits,
                         size_t first)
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

void deadlocks_report(struct inspection *inspection, const struct futex_wait *waits)
{
    const struct threads *threads = &inspection->snapshot->threads;
    /* The number of the search that first came to each thread, from 1. */
    AUTO_FREE size_t *visited_in = alloc_zeroed(threads->count, sizeof *visited_in);
    for (size_t start = 0; start < threads->count; start++) {
        size_t at = start;
        for (; at != SIZE_MAX && !visited_in[at]; at = deadlocks_blocker(threads, &waits[at]))
            visited_in[at] = start + 1;
        if (at != SIZE_MAX && visited_in[at] == start + 1 && has_held_still(inspection, waits, at))
            report_cycle(inspection, waits, at);
    }
}
