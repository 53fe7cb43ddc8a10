#include "backtracer/target/ptrace_target.h"

#include <bsd/string.h>
#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <time.h>

#include "backtracer/util/alloc.h"

static void read_memory(struct target *target, struct target_read *reads, size_t count)
{
    int memory = ((struct ptrace_target *)target)->memory;
    for (struct target_read *read = reads; read < reads + count; read++)
        read->succeeded =
            pread(memory, read->into, read->size, (off_t)read->address) == (ssize_t)read->size;
}

static void list_threads(struct target *target, struct thread_records *threads)
{
    struct tracer *tracer = ((struct ptrace_target *)target)->tracer;
    *threads = tracer->records;
    tracer->records = (struct thread_records){0};
}

/* The process chooses these paths, and opening a device with our rights could have effects. */
static int open_file(struct target *target, const char *path)
{
    const char *proc = target->proc_directory;
    AUTO_FREE char *full = strncmp(path, proc, strlen(proc)) == 0
                               ? alloc_string(path)
                               : alloc_format("%s/root/%s", proc, path);
    struct stat status;
    if (stat(full, &status) != 0)
        return -errno;
    if (!S_ISREG(status.st_mode) && !S_ISDIR(status.st_mode))
        return -EINVAL;
    int fd = open(full, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    return fd < 0 ? -errno : fd;
}

static int yama_scope(void)
{
    AUTO_CLOSE int fd = open("/proc/sys/kernel/yama/ptrace_scope", O_RDONLY | O_CLOEXEC);
    char digit;
    return fd >= 0 && read(fd, &digit, 1) == 1 ? digit - '0' : 0;
}

static void explain_refusal(pid_t pid, int error, struct buffer *problem)
{
    struct task task;
    buffer_add(problem, "cannot be traced: ");
    if (error == ETIMEDOUT)
        buffer_add(problem, "it did not stop in time, and may be stuck in the kernel");
    else if (error != EPERM && error != ENOSYS && error != EACCES)
        buffer_add(problem, strerror(error));
    else if (task_read(&task, pid, pid) && task.tracer)
        buffer_format(problem, "process %d traces it already", task.tracer);
    else if (error == EPERM && yama_scope())
        buffer_format(problem, "Yama's kernel.yama.ptrace_scope is %d, which %s", yama_scope(),
                      yama_scope() < 3 ? "asks for CAP_SYS_PTRACE" : "forbids it");
    else if (prctl(PR_GET_SECCOMP) == SECCOMP_MODE_FILTER)
        buffer_add(problem, "our seccomp filter seems to forbid ptrace");
    else
        buffer_add(problem, "that takes CAP_SYS_PTRACE, or a security module forbids it");
}

static void read_auxiliary_vector(struct crash_context *context, const struct task *task)
{
    AUTO_BUFFER struct buffer vector = {0};
    task_read_file(task, "auxv", &vector);
    Elf64_auxv_t entry;
    for (size_t at = 0; at + sizeof entry <= vector.length; at += sizeof entry) {
        memcpy(&entry, vector.bytes + at, sizeof entry);
        if (entry.a_type == AT_PHDR)
            context->program_headers.address = entry.a_un.a_val;
        else if (entry.a_type == AT_PHNUM)
            context->program_headers.size = entry.a_un.a_val * sizeof(Elf64_Phdr);
        else if (entry.a_type == AT_SYSINFO_EHDR)
            context->vdso = entry.a_un.a_val;
        else if (entry.a_type == AT_EXECFN)
            context->executable_name = entry.a_un.a_val;
    }
}

static void describe(struct crash_context *context, const struct task *task)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    context->realtime_ns = now.tv_sec * NS_PER_SECOND + now.tv_nsec;
    context->kind = WIRE_KIND_DUMP;
    context->pid = task->inner_pid;
    context->tid = task->inner_tid;
    gethostname(context->hostname, sizeof context->hostname - 1);
    AUTO_BUFFER struct buffer name = {0};
    if (task_read_file(task, "../../comm", &name) == 0)
        strlcpy(context->process_name, buffer_text(&name), MIN(name.length, WIRE_NAME_SIZE));
    read_auxiliary_vector(context, task);
}

bool ptrace_target_init(struct ptrace_target *traced, pid_t pid, struct deadline deadline,
                        struct buffer *problem)
{
    static const struct target_ops ops = {read_memory, list_threads, open_file};
    *traced = (struct ptrace_target){{&ops, {.monotonic_ns = monotonic_ns()}}, .memory = -1};
    traced->tracer = tracer_stop(pid, deadline);
    const struct task *witness = traced->tracer ? &traced->tracer->witness : NULL;
    if (witness)
        traced->memory = task_open(witness, "mem", O_RDONLY);
    if (traced->memory < 0 || !witness) {
        int error = errno;
        ptrace_target_resume(traced);
        explain_refusal(pid, error, problem);
        return false;
    }
    traced->target.proc_directory =
        arena_format(&traced->arena, "/proc/%d/task/%d", pid, witness->tid);
    describe(&traced->target.context, witness);
    /* The rest are sought in /proc by their ids, which in another namespace are not ours. */
    if (traced->tracer->missed && witness->inner_pid == pid)
        traced->target.context.flags |= WIRE_THREADS_MISSED;
    return true;
}

void ptrace_target_resume(struct ptrace_target *traced)
{
    tracer_resume(traced->tracer);
    traced->tracer = NULL;
}

void ptrace_target_deinit(struct ptrace_target *traced)
{
    ptrace_target_resume(traced);
    close_fd_at(&traced->memory);
    arena_deinit(&traced->arena);
}
