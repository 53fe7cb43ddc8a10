/* Lists the threads: the one that matters most, and then the others by their ids. */
#include "backtracer/snapshot/capture.h"

#include <bsd/stdlib.h>
#include <string.h>

#include "backtracer/arch/arch.h"
#include "backtracer/base/alloc.h"

static int compare_by_tid(const void *left, const void *right)
{
    return COMPARE(((const struct wire_thread *)left)->tid,
                   ((const struct wire_thread *)right)->tid);
}

struct wire_thread *capture_find_record(const struct capture *capture, int32_t tid)
{
    if (!capture->records.records)
        return NULL;
    return bsearch(&(struct wire_thread){.tid = tid}, capture->records.records,
                   capture->records.count, sizeof(struct wire_thread), compare_by_tid);
}

const struct wire_thread *capture_record_at(const struct capture *capture, size_t index)
{
    if (index < capture->records.count)
        return &capture->records.records[index];
    index -= capture->records.count;
    return index < capture->unstopped.count ? &capture->unstopped.all[index].record : NULL;
}

void capture_records(struct capture *capture)
{
    struct target *target = capture->process.target;
    struct thread_records *records = &capture->records;
    target->ops->list_threads(target, records);
    if (records->records)
        qsort(records->records, records->count, sizeof *records->records, compare_by_tid);
}

void capture_registers(const struct wire_thread *record, struct registers *registers)
{
    *registers = (struct registers){0};
    for (size_t i = 0; i < arch.shown_register_count; i++) {
        int number = arch.shown_registers[i].number;
        registers_set(registers, number, record->registers[number]);
    }
}

static bool is_wanted(const struct capture *capture, int32_t tid, const char *name)
{
    const struct crash_context *context = &capture->process.target->context;
    const char *selector = capture->selector;
    if (context->kind == WIRE_KIND_STALL)
        return tid != context->tid; /* the watchdog's own */
    if (!selector)
        return !context->selected_tid || tid == context->selected_tid;
    /* The kernel keeps the start of a longer name. */
    return strncasecmp(selector, name, WIRE_NAME_SIZE - 1) == 0 ||
           tid == (strcasecmp(selector, "main") == 0 ? context->pid
                                                     : strtonum(selector, 1, INT32_MAX, NULL));
}

static struct captured_thread *add_thread(struct capture *capture, int32_t tid, const char *name)
{
    capture->threads = alloc_grow(capture->threads, &capture->thread_capacity,
                                  capture->thread_count + 1, sizeof *capture->threads);
    struct captured_thread *thread = &capture->threads[capture->thread_count];
    *thread = (struct captured_thread){report_add_thread(capture->report, tid, name)};
    capture->thread_count++;
    return thread;
}

static void add_recorded(struct capture *capture, const struct wire_thread *record)
{
    char name[WIRE_NAME_SIZE + 1] = {0};
    memcpy(name, record->name, WIRE_NAME_SIZE);
    struct captured_thread *thread = add_thread(capture, record->tid, *name ? name : NULL);
    thread->unstopped = unstopped_find(capture, record->tid);
    if (thread->unstopped) {
        thread->registers = thread->unstopped->registers;
    } else {
        thread->record = record;
        capture_registers(record, &thread->registers);
    }
    if (thread->unstopped && thread->unstopped->was_missed) {
        capture->report->notes.incomplete = true;
        notes_add(&capture->report->notes, NOTE_THREAD_NOT_STOPPED, "thread %d did not stop; %s",
                  record->tid,
                  thread->registers.known ? "its stack was read while it slept in the kernel"
                                          : "its stack is unknown");
    }
    if (record->flags & WIRE_THREAD_ALSO_CRASHED)
        notes_add(&capture->report->notes, NOTE_ALSO_CRASHED,
                  "thread %d crashed too, a moment later", record->tid);
}

/* The thread that crashed or stalled, or in a dump the main one. Returns its record. */
static const struct wire_thread *add_first(struct capture *capture)
{
    const struct crash_context *context = &capture->process.target->context;
    enum report_kind kind = capture->report->kind;
    int32_t tid = capture->crashed_tid;
    if (kind != REPORT_CRASH)
        tid = kind == REPORT_STALL ? context->selected_tid : context->pid;

    const struct unstopped_thread *unstopped = unstopped_find(capture, tid);
    const struct wire_thread *record =
        unstopped ? &unstopped->record : capture_find_record(capture, tid);
    if (record && (kind != REPORT_DUMP || is_wanted(capture, tid, record->name)))
        add_recorded(capture, record);
    else if (kind != REPORT_DUMP)
        add_thread(capture, tid, NULL);
    if (kind == REPORT_CRASH)
        capture->threads[0].reported->crashed = true;
    return record;
}

void capture_threads(struct capture *capture)
{
    const struct target *target = capture->process.target;
    const struct wire_thread *first = add_first(capture);
    if (capture->options->threads == THREADS_CRASHED)
        return;

    for (size_t stopped = 0, other = capture->records.count;;) {
        const struct wire_thread *record = capture_record_at(capture, other);
        if (stopped < capture->records.count &&
            (!record || capture->records.records[stopped].tid < record->tid))
            record = &capture->records.records[stopped++];
        else
            other++;
        if (!record)
            break;
        if (record != first && is_wanted(capture, record->tid, record->name))
            add_recorded(capture, record);
    }
    if (target->context.flags & WIRE_THREADS_UNLISTED)
        notes_add(&capture->report->notes, NOTE_NO_PROC,
                  "cannot list the threads from /proc; those that "
                  "the program did not create through libc are missing");
    if (capture->thread_count >= TARGET_THREADS_MAX) {
        capture->report->notes.incomplete = true;
        notes_add(&capture->report->notes, NOTE_LIMIT, "only %d threads are listed",
                  TARGET_THREADS_MAX);
    }
}
