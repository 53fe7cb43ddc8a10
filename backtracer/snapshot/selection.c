/* Picks the threads whose stacks are wanted. */
#include "backtracer/snapshot/snapshot.h"

#include <bsd/stdlib.h>
#include <string.h>

#include "backtracer/base/alloc.h"

bool snapshot_selects_by_name(const struct snapshot *snapshot)
{
    const char *selector = snapshot->selector;
    return selector &&
           !threads_find(&snapshot->threads, (int32_t)strtonum(selector, 1, INT32_MAX, NULL));
}

static const char *script_name(const struct snapshot *snapshot, const struct thread *thread)
{
    const char *name =
        snapshot->script_names ? snapshot->script_names[thread - snapshot->threads.all] : NULL;
    return name ? name : "";
}

static bool has_name(const struct snapshot *snapshot, const struct thread *thread)
{
    const char *selector = snapshot->selector;
    return strcasecmp(selector, thread->name) == 0 ||
           strncasecmp(selector, script_name(snapshot, thread), SELECTOR_SIZE - 1) == 0 ||
           (strcasecmp(selector, "main") == 0 && thread->tid == snapshot->process.target->pid);
}

/* The kernel keeps the start of a longer name. A runtime may know that it goes on differently. */
static bool may_have_name(const struct snapshot *snapshot, const struct thread *thread)
{
    return strncasecmp(snapshot->selector, thread->name, THREAD_NAME_SIZE - 1) == 0 &&
           strncmp(script_name(snapshot, thread), thread->name, THREAD_NAME_SIZE - 1) != 0;
}

static bool has_id(const struct snapshot *snapshot, const struct thread *thread)
{
    return thread->tid == strtonum(snapshot->selector, 1, INT32_MAX, NULL);
}

static bool suits_event(const struct snapshot *snapshot, const struct thread *thread)
{
    const struct event *event = &snapshot->process.target->event;
    if (event->kind == EVENT_STALL)
        return thread->tid != event->tid; /* the watchdog's own */
    return !event->selected_tid || thread->tid == event->selected_tid;
}

typedef bool criterion(const struct snapshot *snapshot, const struct thread *thread);

static criterion *choose_criterion(const struct snapshot *snapshot)
{
    if (!snapshot_selects_by_name(snapshot))
        return snapshot->selector ? has_id : suits_event;
    for (size_t i = 0; i < snapshot->threads.count; i++) {
        if (has_name(snapshot, &snapshot->threads.all[i]))
            return has_name;
    }
    return may_have_name;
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
static const struct thread *add_first(struct snapshot *snapshot, criterion *is_wanted)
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
    criterion *is_wanted = choose_criterion(snapshot);
    const struct thread *first = add_first(snapshot, is_wanted);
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
