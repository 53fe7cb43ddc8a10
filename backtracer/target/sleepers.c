#include "backtracer/target/sleepers.h"

#include <bsd/stdlib.h>
#include <bsd/string.h>
#include <dirent.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>

#include "backtracer/arch/arch.h"
#include "backtracer/base/alloc.h"
#include "backtracer/target/hook_data.h"
#include "backtracer/target/memory/tls.h"
#include "backtracer/target/procfs.h"

enum {
    PROC_FILE_MAX = 64 * 1024,
    /* The other threads stand still while we wait for one to fall asleep. */
    WAIT_EACH_MS = 50,
    WAIT_IN_ALL_MS = 250,
};

static const char *read_file(struct target *target, int32_t id, const char *name,
                             struct buffer *text)
{
    char path[64];
    snprintf(path, sizeof path, "../%d/%s", id, name);
    procfs_read(target, path, text, PROC_FILE_MAX);
    return buffer_text(text);
}

/* False if the thread has exited. */
static bool read_status(struct target *target, int32_t id, struct task *task)
{
    AUTO_BUFFER struct buffer text = {0};
    return task_parse(task, read_file(target, id, "status", &text)) && !strchr("ZX", task->state);
}

/* Also outside a call, the kernel ends this line with the stack pointer and the pc. */
static bool read_registers(struct target *target, struct thread *thread)
{
    AUTO_BUFFER struct buffer text = {0};
    const char *line = read_file(target, thread->id_in_proc, "syscall", &text);
    const char *pc = strrchr(line, ' ');
    const char *sp = pc ? memrchr(line, ' ', (size_t)(pc - line)) : NULL;
    if (!sp || !strtoull(pc, NULL, 16))
        return false;
    struct registers *registers = &thread->registers;
    *registers = (struct registers){0};
    registers_set(registers, arch.pc, strtoull(pc, NULL, 16));
    registers_set(registers, arch.sp, strtoull(sp, NULL, 16));
    struct sleeping_call call;
    thread->has_call_number = sleeping_call_parse(&call, line);
    if (thread->has_call_number) {
        thread->call_number = (int32_t)call.number;
        for (size_t i = 0; i < COUNT_OF(call.arguments); i++)
            registers_set(registers, arch.call_arguments[i], call.arguments[i]);
    }
    return true;
}

bool sleeper_has_woken(struct target *target, const struct thread *thread)
{
    struct task now;
    return !thread->registers.known || !read_status(target, thread->id_in_proc, &now) ||
           now.state == 'R' || now.switches != thread->switches;
}

bool sleeper_look_again(struct target *target, struct threads *threads, struct thread *thread,
                        struct deadline deadline)
{
    int64_t started_ns = monotonic_ns();
    int64_t left_ms = WAIT_IN_ALL_MS - threads->waited_ns / NS_PER_MS;
    struct deadline limit = deadline_after(started_ns, MAX(0, MIN(left_ms, WAIT_EACH_MS)));
    bool is_asleep = false;
    /* One that sleeps twice without showing its registers has them hidden from us. */
    int hidden = 0;
    for (struct task now; read_status(target, thread->id_in_proc, &now); poll(NULL, 0, 1)) {
        is_asleep = now.state != 'R' && read_registers(target, thread);
        if (is_asleep) {
            thread->switches = now.switches;
            thread->letter = now.state;
        }
        hidden = now.state != 'R' && now.switches == thread->switches ? hidden + 1 : 0;
        if (is_asleep || hidden == 2 || deadline_passed(limit) || deadline_passed(deadline))
            break;
    }
    threads->waited_ns += monotonic_ns() - started_ns;
    return is_asleep;
}

static void add(struct target *target, const struct threads *stopped, struct threads *found,
                int32_t id)
{
    struct task task;
    if (!read_status(target, id, &task) || threads_find(stopped, task.inner_tid))
        return;
    bool was_left =
        !target->has_missed_threads || (target->has_sleeping_threads && task.state == 'S');
    struct thread *thread = threads_add(found);
    *thread = (struct thread){task.inner_tid, was_left ? THREAD_ASLEEP : THREAD_MISSED,
                              .letter = task.state, .id_in_proc = id, .switches = task.switches};
    AUTO_BUFFER struct buffer name = {0};
    const char *line = read_file(target, id, "comm", &name);
    strlcpy(thread->name, line, MIN(name.length, sizeof thread->name));
    read_registers(target, thread);
}

static void close_directory_at(DIR **directory)
{
    if (*directory)
        closedir(*directory);
}

/* There may be none: a thread can stop, or exit, just after it was given up on. */
static void find_all(struct target *target, const struct threads *stopped, struct threads *found,
                     struct deadline deadline, struct notes *notes)
{
    AUTO_CLOSE int fd = procfs_open(target, "..");
    CLEANUP(close_directory_at) DIR *directory = fdopendir(fd);
    if (!directory) {
        notes->incomplete = true;
        notes_add(notes, NOTE_THREAD_NOT_STOPPED, "some threads did not stop");
        return;
    }
    take_fd(&fd);
    struct task any = {0};
    for (const struct dirent *entry; (entry = readdir(directory));) {
        int32_t id = (int32_t)strtonum(entry->d_name, 1, INT32_MAX, NULL);
        if (stopped->count + found->count >= THREADS_MAX)
            break;
        if (deadline_passed(deadline)) {
            notes->incomplete = true;
            notes_add(notes, NOTE_DEADLINE,
                      "there was no time to list every thread that did not stop");
            break;
        }
        if (id && !any.tid)
            read_status(target, id, &any);
        /* Unless /proc numbers threads as their process does, only the status tells who it is. */
        if (id && !(any.tid == any.inner_tid && threads_find(stopped, id)))
            add(target, stopped, found, id);
    }
}

static void take_thread_pointer(void *threads, int32_t tid, uint64_t thread_pointer)
{
    struct thread *thread = threads_find(threads, tid);
    if (thread)
        thread->thread_pointer = thread_pointer;
}

void sleepers_add(struct process *process, struct threads *threads, struct deadline deadline,
                  struct notes *notes)
{
    struct target *target = process->target;
    CLEANUP(threads_deinit) struct threads found = {0};
    if (target->has_missed_threads || target->has_sleeping_threads)
        find_all(target, threads, &found, deadline, notes);
    if (!found.count)
        return;
    threads_sort(&found);
    const struct image *libc = process_libc(process);
    if (libc)
        tls_list_threads(libc, process->memory, take_thread_pointer, &found);
    struct hook_data hook = hook_data_find(process);
    /* No allocation may fail while they are out of order. */
    threads->all = alloc_grow(threads->all, &threads->capacity, threads->count + found.count,
                              sizeof *threads->all);
    for (size_t i = 0; i < found.count; i++) {
        hook_data_add_facts(&hook, target, &found.all[i]);
        *threads_add(threads) = found.all[i];
    }
    threads_sort(threads);
}
