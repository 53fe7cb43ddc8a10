/* Lists the threads: the crashed one, the others that stopped, and then those that did not. */
#include "backtracer/capture/capture.h"

#include <bsd/stdlib.h>
#include <dirent.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "backtracer/unwind/arch.h"
#include "backtracer/util/alloc.h"

enum {
    PROC_FILE_MAX = 4096
};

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

static struct captured_thread *add_stopped(struct capture *capture,
                                           const struct wire_thread *record)
{
    char name[WIRE_NAME_SIZE + 1] = {0};
    memcpy(name, record->name, WIRE_NAME_SIZE);
    struct captured_thread *thread = add_thread(capture, record->tid, *name ? name : NULL);
    thread->record = record;
    capture_registers(record, &thread->registers);
    if (record->flags & WIRE_THREAD_ALSO_CRASHED)
        report_note(capture->report, "also-crashed", "thread %d crashed too, a moment later",
                    record->tid);
    return thread;
}

static bool read_thread_file(struct capture *capture, int32_t tid, const char *name,
                             struct buffer *text)
{
    char path[64];
    snprintf(path, sizeof path, "../%d/%s", tid, name);
    if (target_read_proc(capture->process.target, path, text, PROC_FILE_MAX) || !text->length)
        return false;
    buffer_truncate(text, text->length - 1); /* the newline */
    return true;
}

/* For a thread that is asleep, the kernel ends this line with its stack pointer and its pc. */
static void read_sleeping_registers(struct capture *capture, struct captured_thread *thread)
{
    AUTO_BUFFER struct buffer line = {0};
    if (!read_thread_file(capture, thread->reported->tid, "syscall", &line))
        return;
    const char *pc = strrchr(line.bytes, ' ');
    const char *sp = pc ? memrchr(line.bytes, ' ', (size_t)(pc - line.bytes)) : NULL;
    if (sp && strtoull(pc, NULL, 16)) {
        registers_set(&thread->registers, arch.pc, strtoull(pc, NULL, 16));
        registers_set(&thread->registers, arch.sp, strtoull(sp, NULL, 16));
    }
}

static bool has_exited(struct capture *capture, int32_t tid)
{
    AUTO_BUFFER struct buffer line = {0};
    const char *name_end =
        read_thread_file(capture, tid, "stat", &line) ? strrchr(line.bytes, ')') : NULL;
    return !name_end || strncmp(name_end, ") Z", 3) == 0 || strncmp(name_end, ") X", 3) == 0;
}

static bool add_unstopped(struct capture *capture, int32_t tid)
{
    AUTO_BUFFER struct buffer name = {0};
    if (has_exited(capture, tid) || !read_thread_file(capture, tid, "comm", &name) ||
        !is_wanted(capture, tid, name.bytes))
        return false;
    struct captured_thread *thread = add_thread(capture, tid, name.bytes);
    capture->report->incomplete = true;
    read_sleeping_registers(capture, thread);
    report_note(capture->report, "thread-not-stopped", "thread %d did not stop; %s", tid,
                thread->registers.known ? "its stack was read while it slept in the kernel"
                                        : "its stack is unknown");
    return true;
}

static void close_directory_at(DIR **directory)
{
    if (*directory)
        closedir(*directory);
}

/* There may be none: a thread can stop, or exit, just after the hook has given up on it. */
static void add_all_unstopped(struct capture *capture)
{
    AUTO_CLOSE int fd = target_open_proc(capture->process.target, "..");
    CLEANUP(close_directory_at) DIR *directory = fdopendir(fd);
    if (!directory) {
        capture->report->incomplete = true;
        report_note(capture->report, "thread-not-stopped", "some threads did not stop");
        return;
    }
    take_fd(&fd);
    for (const struct dirent *entry; (entry = readdir(directory));) {
        int32_t tid = (int32_t)strtonum(entry->d_name, 1, INT32_MAX, NULL);
        if (capture->thread_count >= TARGET_THREADS_MAX)
            break;
        if (deadline_passed(capture->deadline)) {
            capture->report->incomplete = true;
            report_note(capture->report, "deadline",
                        "there was no time to list every thread that did not stop");
            break;
        }
        bool is_listed = capture->thread_count && capture->threads[0].reported->tid == tid;
        if (tid && !is_listed && !capture_find_record(capture, tid))
            add_unstopped(capture, tid);
    }
}

/* The thread that crashed or stalled, or in a dump the main one. Returns its record. */
static const struct wire_thread *add_first(struct capture *capture)
{
    const struct crash_context *context = &capture->process.target->context;
    enum report_kind kind = capture->report->kind;
    int32_t tid = capture->crashed_tid;
    if (kind != REPORT_CRASH)
        tid = kind == REPORT_STALL ? context->selected_tid : context->pid;

    const struct wire_thread *record = capture_find_record(capture, tid);
    if (record && (kind != REPORT_DUMP || is_wanted(capture, tid, record->name)))
        add_stopped(capture, record);
    else if (kind != REPORT_DUMP && !add_unstopped(capture, tid))
        add_thread(capture, tid, NULL);
    if (kind == REPORT_CRASH)
        capture->threads[0].reported->crashed = true;
    return record;
}

void capture_threads(struct capture *capture)
{
    const struct target *target = capture->process.target;
    const struct thread_records *records = &capture->records;
    const struct wire_thread *first = add_first(capture);
    if (capture->options->threads == THREADS_CRASHED)
        return;

    for (size_t i = 0; i < records->count; i++) {
        const struct wire_thread *record = &records->records[i];
        if (record != first && is_wanted(capture, record->tid, record->name))
            add_stopped(capture, record);
    }
    if (target->context.flags & WIRE_THREADS_MISSED)
        add_all_unstopped(capture);
    if (target->context.flags & WIRE_THREADS_UNLISTED)
        report_note(capture->report, "no-proc",
                    "cannot list the threads from /proc; those that "
                    "the program did not create through libc are missing");
    if (capture->thread_count >= TARGET_THREADS_MAX) {
        capture->report->incomplete = true;
        report_note(capture->report, "limit", "only %d threads are listed", TARGET_THREADS_MAX);
    }
}
