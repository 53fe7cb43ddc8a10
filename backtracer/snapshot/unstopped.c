#include "backtracer/snapshot/unstopped.h"

#include <bsd/stdlib.h>
#include <bsd/string.h>
#include <dirent.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>

#include "backtracer/arch/arch.h"
#include "backtracer/base/alloc.h"
#include "backtracer/snapshot/capture.h"
#include "backtracer/target/proc/tasks.h"
#include "backtracer/target/published.h"
#include "backtracer/target/tls.h"

enum {
    PROC_FILE_MAX = 64 * 1024,
    /* The other threads stand still while we wait for one to fall asleep. */
    WAIT_EACH_MS = 50,
    WAIT_IN_ALL_MS = 250,
};

static const char *read_file(struct capture *capture, int32_t id, const char *name,
                             struct buffer *text)
{
    char path[64];
    snprintf(path, sizeof path, "../%d/%s", id, name);
    target_read_proc(capture->process.target, path, text, PROC_FILE_MAX);
    return buffer_text(text);
}

/* False if the thread has exited. */
static bool read_status(struct capture *capture, int32_t id, struct task *task)
{
    AUTO_BUFFER struct buffer text = {0};
    return task_parse(task, read_file(capture, id, "status", &text)) && !strchr("ZX", task->state);
}

/* Also outside a call, the kernel ends this line with the stack pointer and the pc. */
static bool read_registers(struct capture *capture, struct unstopped_thread *thread)
{
    AUTO_BUFFER struct buffer text = {0};
    const char *line = read_file(capture, thread->id_in_proc, "syscall", &text);
    const char *pc = strrchr(line, ' ');
    const char *sp = pc ? memrchr(line, ' ', (size_t)(pc - line)) : NULL;
    if (!sp || !strtoull(pc, NULL, 16))
        return false;
    struct registers *registers = &thread->registers;
    *registers = (struct registers){0};
    registers_set(registers, arch.pc, strtoull(pc, NULL, 16));
    registers_set(registers, arch.sp, strtoull(sp, NULL, 16));
    struct sleeping_call call;
    if (sleeping_call_parse(&call, line)) {
        for (size_t i = 0; i < COUNT_OF(call.arguments); i++)
            registers_set(registers, arch.call_arguments[i], call.arguments[i]);
    }
    memcpy(thread->record.registers, registers->values, sizeof registers->values);
    return true;
}

bool unstopped_has_woken(struct capture *capture, const struct unstopped_thread *thread)
{
    struct task now;
    return !thread->registers.known || !read_status(capture, thread->id_in_proc, &now) ||
           now.state == 'R' || now.switches != thread->switches;
}

bool unstopped_look_again(struct capture *capture, struct unstopped_thread *thread)
{
    int64_t started_ns = monotonic_ns();
    int64_t left_ms = WAIT_IN_ALL_MS - capture->unstopped.waited_ns / NS_PER_MS;
    struct deadline limit = deadline_after(started_ns, MAX(0, MIN(left_ms, WAIT_EACH_MS)));
    bool is_asleep = false;
    /* One that sleeps twice without showing its registers has them hidden from us. */
    int hidden = 0;
    for (struct task now; read_status(capture, thread->id_in_proc, &now); poll(NULL, 0, 1)) {
        is_asleep = now.state != 'R' && read_registers(capture, thread);
        if (is_asleep)
            thread->switches = now.switches;
        hidden = now.state != 'R' && now.switches == thread->switches ? hidden + 1 : 0;
        if (is_asleep || hidden == 2 || deadline_passed(limit) ||
            deadline_passed(capture->deadline))
            break;
    }
    capture->unstopped.waited_ns += monotonic_ns() - started_ns;
    return is_asleep;
}

static void add(struct capture *capture, int32_t id)
{
    struct task task;
    if (!read_status(capture, id, &task) || capture_find_record(capture, task.inner_tid))
        return;
    uint32_t flags = capture->process.target->context.flags;
    struct unstopped_thread thread = {
        .record.tid = task.inner_tid,
        .was_missed =
            (flags & WIRE_THREADS_MISSED) && !((flags & WIRE_THREADS_ASLEEP) && task.state == 'S'),
        .id_in_proc = id,
        .switches = task.switches,
    };
    AUTO_BUFFER struct buffer name = {0};
    read_file(capture, id, "comm", &name);
    if (name.length)
        strlcpy(thread.record.name, name.bytes, MIN(name.length, sizeof thread.record.name));
    read_registers(capture, &thread);
    struct unstopped_threads *threads = &capture->unstopped;
    threads->all = alloc_grow(threads->all, &threads->capacity, threads->count + 1, sizeof thread);
    threads->all[threads->count++] = thread;
}

static void close_directory_at(DIR **directory)
{
    if (*directory)
        closedir(*directory);
}

/* There may be none: a thread can stop, or exit, just after it was given up on. */
static void add_all(struct capture *capture)
{
    AUTO_CLOSE int fd = target_open_proc(capture->process.target, "..");
    CLEANUP(close_directory_at) DIR *directory = fdopendir(fd);
    if (!directory) {
        capture->report->notes.incomplete = true;
        notes_add(&capture->report->notes, NOTE_THREAD_NOT_STOPPED, "some threads did not stop");
        return;
    }
    take_fd(&fd);
    struct task any = {0};
    for (const struct dirent *entry; (entry = readdir(directory));) {
        int32_t id = (int32_t)strtonum(entry->d_name, 1, INT32_MAX, NULL);
        if (capture->records.count + capture->unstopped.count >= TARGET_THREADS_MAX)
            break;
        if (deadline_passed(capture->deadline)) {
            capture->report->notes.incomplete = true;
            notes_add(&capture->report->notes, NOTE_DEADLINE,
                      "there was no time to list every thread that did not stop");
            break;
        }
        if (id && !any.tid)
            read_status(capture, id, &any);
        /* Unless /proc numbers threads as their process does, only the status tells who it is. */
        if (id && !(any.tid == any.inner_tid && capture_find_record(capture, id)))
            add(capture, id);
    }
}

static int compare_by_tid(const void *left, const void *right)
{
    return COMPARE(((const struct wire_thread *)left)->tid,
                   ((const struct wire_thread *)right)->tid);
}

struct unstopped_thread *unstopped_find(const struct capture *capture, int32_t tid)
{
    const struct unstopped_threads *threads = &capture->unstopped;
    return threads->all ? bsearch(&(struct wire_thread){.tid = tid}, threads->all, threads->count,
                                  sizeof *threads->all, compare_by_tid)
                        : NULL;
}

static void take_thread_pointer(void *capture, int32_t tid, uint64_t thread_pointer)
{
    struct unstopped_thread *thread = unstopped_find(capture, tid);
    if (thread)
        thread->record.thread_pointer = thread_pointer;
}

void unstopped_list(struct capture *capture)
{
    struct process *process = &capture->process;
    struct unstopped_threads *threads = &capture->unstopped;
    if (process->target->context.flags & (WIRE_THREADS_MISSED | WIRE_THREADS_ASLEEP))
        add_all(capture);
    if (!threads->count)
        return;
    qsort(threads->all, threads->count, sizeof *threads->all, compare_by_tid);
    const struct image *libc = process_libc(process);
    if (!libc)
        return;
    tls_list_threads(libc, process->memory, take_thread_pointer, capture);
    struct wire_published published;
    published_find(process, &published);
    for (size_t i = 0; i < threads->count; i++)
        published_add_facts(&published, process->target, &threads->all[i].record);
}
