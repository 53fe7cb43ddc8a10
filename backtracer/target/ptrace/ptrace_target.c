#include "backtracer/target/ptrace/ptrace_target.h"

#include <bsd/string.h>
#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sched.h>
#include <sys/ptrace.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <time.h>

#include "backtracer/base/alloc.h"
#include "backtracer/target/hook_data.h"
#include "backtracer/target/proc/helper_thread.h"
#include "backtracer/target/proc/own_filter.h"
#include "backtracer/target/procfs.h"

enum {
    /* For a process that is caught in an exec, or was let go by a tracer a moment ago. */
    TRIES_MAX = 4,
    RETRY_PAUSE_MS = 5,
    AUXILIARY_VECTOR_MAX = 4096,
};

void ptrace_read_memory(int memory, struct memory_read *reads, size_t count)
{
    for (struct memory_read *read = reads; read < reads + count; read++)
        read->succeeded =
            pread(memory, read->into, read->size, (off_t)read->address) == (ssize_t)read->size;
}

static void read_memory(void *target, struct memory_read *reads, size_t count)
{
    ptrace_read_memory(((struct ptrace_target *)target)->memory, reads, count);
}

static void list_threads(struct target *target, struct threads *threads)
{
    struct ptrace_target *traced = (struct ptrace_target *)target;
    if (!traced->tracer)
        return;
    *threads = traced->tracer->stopped;
    traced->tracer->stopped = (struct threads){0};
    for (size_t i = 0; i < threads->count; i++)
        hook_data_add_facts(&target->hook, target, &threads->all[i]);
}

int ptrace_open_file(struct target *target, const char *path)
{
    const char *proc = target->proc_directory;
    AUTO_FREE char *full = strncmp(path, proc, strlen(proc)) == 0
                               ? alloc_string(path)
                               : alloc_format("%s/root/%s", proc, path);
    return ptrace_open_plain_file(full);
}

/* The process chooses these paths, and opening a device with our rights could have effects. */
int ptrace_open_plain_file(const char *path)
{
    struct stat status;
    if (stat(path, &status) != 0)
        return -errno;
    if (!S_ISREG(status.st_mode) && !S_ISDIR(status.st_mode))
        return -EINVAL;
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    return fd < 0 ? -errno : fd;
}

pid_t ptrace_find_tracer(pid_t pid)
{
    CLEANUP(tasks_deinit) struct tasks tasks = {0};
    tasks_read(&tasks, pid);
    for (size_t i = 0; i < tasks.count; i++) {
        if (tasks.all[i].tracer)
            return tasks.all[i].tracer;
    }
    return 0;
}

static bool is_inquest(pid_t tracer)
{
    AUTO_BUFFER struct buffer name = {0};
    int error = task_read_file(&(struct task){tracer, tracer}, "comm", &name);
    return error == ENOENT || error == ESRCH || strcmp(buffer_text(&name), "inquest\n") == 0;
}

/* It traces from its main thread, and for good. */
static bool is_supervisor(pid_t tracer)
{
    struct task task;
    return tracer && task_read(&task, tracer, tracer) && task.pid == tracer && is_inquest(tracer);
}

/* Another command like this one soon lets go. */
static bool is_one_of_us(pid_t tracer)
{
    return is_inquest(tracer) && !is_supervisor(tracer);
}

void ptrace_explain_refusal(pid_t pid, int error, struct buffer *problem)
{
    pid_t tracer = ptrace_find_tracer(pid);
    if (error == ETIMEDOUT)
        buffer_add(problem, "it did not stop in time, and may be stuck in the kernel");
    else if (error != EPERM && error != EACCES)
        buffer_add(problem, strerror(error));
    else if (tracer)
        buffer_format(problem, "process %d traces it already", tracer);
    else if (yama_scope())
        buffer_format(problem, "Yama's kernel.yama.ptrace_scope is %d, which %s", yama_scope(),
                      yama_scope() < 3 ? "asks for CAP_SYS_PTRACE" : "forbids it");
    else
        buffer_add(problem, "that takes CAP_SYS_PTRACE, or a security module forbids it");
}

static bool shares(const struct task *task, const char *name, const char *ours)
{
    AUTO_CLOSE int fd = task_open(task, name, O_PATH);
    struct stat here, there;
    return fd < 0 || fstat(fd, &there) != 0 || stat(ours, &here) != 0 ||
           (here.st_dev == there.st_dev && here.st_ino == there.st_ino);
}

/* It stays unknown if the process has a name of its own, where we may not go. */
void ptrace_read_hostname(struct target *target, const struct task *task)
{
    static const char own_namespace[] = "/proc/thread-self/ns/uts";
    if (shares(task, "ns/uts", own_namespace)) {
        gethostname(target->hostname, sizeof target->hostname - 1);
        return;
    }
    AUTO_CLOSE int home = open(own_namespace, O_RDONLY | O_CLOEXEC);
    AUTO_CLOSE int away = task_open(task, "ns/uts", O_RDONLY);
    if (own_filter_spares((struct trial_call)TRIAL_CALL(setns, -1, CLONE_NEWUTS)) &&
        setns(away, CLONE_NEWUTS) == 0) {
        gethostname(target->hostname, sizeof target->hostname - 1);
        setns(home, CLONE_NEWUTS);
    }
}

static void read_auxiliary_vector(struct target *target, int fd)
{
    AUTO_BUFFER struct buffer vector = {0};
    buffer_read(&vector, fd, AUXILIARY_VECTOR_MAX);
    Elf64_auxv_t entry;
    for (size_t at = 0; at + sizeof entry <= vector.length; at += sizeof entry) {
        memcpy(&entry, vector.bytes + at, sizeof entry);
        if (entry.a_type == AT_PHDR)
            target->program_headers = entry.a_un.a_val;
        else if (entry.a_type == AT_SYSINFO_EHDR)
            target->vdso = entry.a_un.a_val;
        else if (entry.a_type == AT_EXECFN)
            target->executable_name = entry.a_un.a_val;
    }
}

void ptrace_describe(struct target *target, const struct task *task, int auxiliary_vector,
                     struct arena *arena)
{
    target->proc_directory = arena_format(arena, "/proc/%d/task/%d", task->pid, task->tid);
    if (!shares(task, "root", "/") || !shares(task, "ns/mnt", "/proc/self/ns/mnt"))
        target->root = arena_format(arena, "%s/root", target->proc_directory);
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    target->event.realtime_ns = now.tv_sec * NS_PER_SECOND + now.tv_nsec;
    target->pid = task->inner_pid;
    target->event.tid = task->inner_tid;
    AUTO_BUFFER struct buffer name = {0};
    if (task_read_file(task, "../../comm", &name) == 0)
        strlcpy(target->name, buffer_text(&name), MIN(name.length, sizeof target->name));
    read_auxiliary_vector(target, auxiliary_vector);
}

/* Learns what can be read without stopping the process. Returns 0 or an errno. */
static int look(struct ptrace_target *traced, const struct task *task)
{
    struct target *target = &traced->target;
    close_fd_at(&traced->memory);
    traced->memory = task_open(task, "mem", O_RDONLY);
    if (traced->memory < 0)
        return errno == ENOENT ? ESRCH : errno;
    AUTO_CLOSE int auxiliary_vector = task_open(task, "auxv", O_RDONLY);
    ptrace_describe(target, task, auxiliary_vector, &traced->arena);

    CLEANUP(process_deinit) struct process process;
    process_init(&process, target);
    const struct image *libc = process_libc(&process);
    traced->libc = (struct span){libc ? libc->start : 0, libc ? libc->end - libc->start : 0};
    target->hook = hook_data_find(&process);
    return process.map.count ? 0 : ESRCH;
}

static int try_to_stop(struct ptrace_target *traced, pid_t pid, struct deadline deadline)
{
    struct task first;
    if (!task_read_first(&first, pid))
        return ESRCH;
    int error = look(traced, &first);
    if (error || traced->target.hook.refuses_dumps)
        return error;
    ptrace_read_hostname(&traced->target, &first);
    traced->tracer = tracer_stop(pid, traced->libc, deadline);
    /* It may have become another program meanwhile. */
    error = traced->tracer ? look(traced, &traced->tracer->representative) : errno;
    if (error)
        ptrace_target_resume(traced);
    return error;
}

bool ptrace_is_available(struct buffer *problem)
{
    /* No thread has this id, so only a filter gives another error. */
    if (own_filter_spares((struct trial_call)TRIAL_CALL(ptrace, PTRACE_SEIZE)) &&
        ptrace(PTRACE_SEIZE, 0, 0, 0) != 0 && errno == ESRCH)
        return true;
    buffer_add(problem, own_filter_exists() ? "our seccomp filter forbids ptrace"
                                            : "this system has no ptrace");
    return false;
}

static void init_empty(struct ptrace_target *traced)
{
    static const struct target_ops ops = {read_memory, procfs_read_map, list_threads,
                                          ptrace_open_file};
    *traced =
        (struct ptrace_target){{&ops, {EVENT_DUMP, .monotonic_ns = monotonic_ns()}}, .memory = -1};
    traced->target.cache_limit = 1; /* until there is a budget */
}

bool ptrace_target_init_running(struct ptrace_target *traced, pid_t pid)
{
    init_empty(traced);
    struct task first;
    if (!task_read_first(&first, pid) || look(traced, &first) != 0)
        return false;
    ptrace_read_hostname(&traced->target, &first);
    traced->target.has_missed_threads = traced->target.has_sleeping_threads = true;
    return true;
}

enum trace_outcome ptrace_target_init(struct ptrace_target *traced, pid_t pid,
                                      struct deadline deadline, struct buffer *problem)
{
    init_empty(traced);
    if (!ptrace_is_available(problem))
        return TRACE_IMPOSSIBLE;
    if (!helper_thread_is_safe()) {
        buffer_add(problem, "our seccomp filter forbids the thread that would trace it");
        return TRACE_IMPOSSIBLE;
    }
    for (int tries = 0, error; (error = try_to_stop(traced, pid, deadline));) {
        pid_t tracer = error == EPERM ? ptrace_find_tracer(pid) : 0;
        if (is_supervisor(tracer) && !traced->target.hook.code) {
            ptrace_target_deinit(traced);
            if (ptrace_target_init_running(traced, pid))
                return TRACE_BEGUN;
        }
        bool may_pass = tracer ? is_one_of_us(tracer)
                               : (error == EPERM || error == ESRCH) && ++tries < TRIES_MAX;
        if (!may_pass || deadline_passed(deadline)) {
            ptrace_explain_refusal(pid, error, problem);
            return TRACE_IMPOSSIBLE;
        }
        tries *= !tracer;
        /* Two commands that each hold some threads must not come back together. */
        poll(NULL, 0, 1 + (int)(monotonic_ns() / 1000 % (2 * RETRY_PAUSE_MS)));
    }
    if (traced->target.hook.refuses_dumps)
        return TRACE_REFUSED;
    traced->target.has_missed_threads = traced->tracer->missed;
    traced->target.has_sleeping_threads = traced->tracer->asleep;
    return TRACE_BEGUN;
}

void ptrace_target_resume(struct ptrace_target *traced)
{
    tracer_resume(traced->tracer);
    traced->tracer = NULL;
}

void ptrace_target_deinit(struct ptrace_target *traced)
{
    ptrace_target_resume(traced);
    if (traced->target.ops)
        close_fd_at(&traced->memory);
    arena_deinit(&traced->arena);
}
