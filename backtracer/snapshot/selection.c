/* Picks the threads whose stacks are wanted. */
#include "backtracer/snapshot/snapshot.h"

#include <bsd/stdlib.h>
#include <string.h>

#include "backtracer/base/alloc.h"

static bool is_wanted(const struct snapshot *snapshot, const struct thread *thread)
{
    const struct target *target = snapshot->process.target;
    const struct event *event = &target->event;
    const char *selector = snapshot->selector;
    if (event->kind == EVENT_STALL)
        return thread->tid != event->tid; /* the watchdog's own */
    if (!selector)
        return !event->selected_tid || thread->tid == event->selected_tid;
    /* The kernel keeps the start of a longer name. */
    return strncasecmp(selector, thread->name, THREAD_NAME_SIZE - 1) == 0 ||
           thread->tid == (strcasecmp(selector, "main") == 0
                               ? target->pid
                               : strtonum(selector, 1, INT32_MAX, NULL));
}

static void add(struct snapshot *snapshot, struct thread *thread, bool crashed)
{
    snapshot->selected = alloc_grow(snapshot->selected, &snapshot->selected_capacity,
                                    snapshot->selected_count + 1, sizeof *snapshot->selected);
    snapshot->selected[snapshot->selected_count++] = (struct snapshot_thread){thread, crashed};
    if (thread->state == THREAD_MISSED) {
        snapshot->notes->incomplete = true;
        notes_add(snapshot->notes, NOTE_THREAD_NOT_STOPPED, "thread %d did not stop; %s",
                  thread->tid,
                  thread->registers.known ? "its stack was read while it slept in the kernel"
                                          : "its stack is unknown");
    }
    if (thread->also_crashed)
        notes_add(snapshot->notes, NOTE_ALSO_CRASHED, "thread %d crashed too, a moment later",
                  thread->tid);
}

/* The thread that crashed or stalled, or in a dump the main one. */
static const struct thread *add_first(struct snapshot *snapshot)
{
    const struct target *target = snapshot->process.target;
    enum event_kind kind = target->event.kind;
    if (kind != EVENT_CRASH && kind != EVENT_STALL) {
        struct thread *main_thread = threads_find(&snapshot->threads, target->pid);
        if (main_thread && is_wanted(snapshot, main_thread))
            add(snapshot, main_thread, false);
        return main_thread;
    }
    snapshot->unlisted.tid =
        kind == EVENT_CRASH ? snapshot->crashed_tid : target->event.selected_tid;
    struct thread *thread = threads_find(&snapshot->threads, snapshot->unlisted.tid);
    add(snapshot, thread ? thread : &snapshot->unlisted, kind == EVENT_CRASH);
    return thread;
}

void snapshot_select(struct snapshot *snapshot)
{
    const struct thread *first = add_first(snapshot);
    if (snapshot->options->threads == THREADS_CRASHED)
        return;
    for (size_t i = 0; i < snapshot->threads.count; i++) {
        struct thread *thread = &snapshot->threads.all[i];
        if (thread != first && is_wanted(snapshot, thread))
            add(snapshot, thread, false);
    }
    if (snapshot->process.target->has_unlisted_threads)
        notes_add(snapshot->notes, NOTE_NO_PROC,
                  "cannot list the threads from /proc; those that "
                  "the program did not create through libc are missing");
    if (snapshot->selected_count >= THREADS_MAX) {
        snapshot->notes->incomplete = true;
        notes_add(snapshot->notes, NOTE_LIMIT, "only %d threads are listed", THREADS_MAX);
    }
}
