#include "backtracer/target/child/child_target.h"

#include <bsd/string.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/audit.h>
#include <poll.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "backtracer/arch/arch.h"
#include "backtracer/target/hook_data.h"
#include "backtracer/target/procfs.h"
#include "backtracer/target/ptrace/ptrace_target.h"
#include "protocol/signal_names.h"

enum {
    CODE_SECCOMP = 1,
    END_POLL_MS = 2
};

static void read_memory(void *target, struct memory_read *reads, size_t count)
{
    ptrace_read_memory(((struct child_target *)target)->files.memory, reads, count);
}

static void list_threads(struct target *target, struct threads *threads)
{
    struct child_target *child = (struct child_target *)target;
    *threads = child->threads;
    child->threads = (struct threads){0};
    for (size_t i = 0; i < threads->count; i++)
        hook_data_add_facts(&target->hook, target, &threads->all[i]);
}

/* A process that is not dumpable hides its root. A file of ours is verified like any other. */
static int open_file(struct target *target, const char *path)
{
    const struct child_target *child = (struct child_target *)target;
    if (!target->proc_directory)
        return -ESRCH;
    int fd = ptrace_open_file(target, path);
    if (fd != -EACCES && fd != -EPERM)
        return fd;
    size_t length = strlen(target->proc_directory);
    if (strncmp(path, target->proc_directory, length) != 0)
        return ptrace_open_plain_file(path);
    bool is_map = strcmp(path + length, "/maps") == 0 && lseek(child->kept_map, 0, SEEK_SET) == 0;
    return is_map ? fcntl(child->kept_map, F_DUPFD_CLOEXEC, 0) : fd;
}

static bool is_at(const struct registers *one, const struct registers *other)
{
    return one->values[arch.pc] == other->values[arch.pc] &&
           one->values[arch.sp] == other->values[arch.sp];
}

/* Whether the thread has not moved since it took the signal that ends the process. */
static bool died_of(const struct member *member, const struct thread *thread, int signal)
{
    return signal && member->last.signal.number == signal &&
           is_at(&member->last.registers, &thread->registers);
}

/* How strongly the death is this thread's. Among equals, the oldest is taken. */
static uint64_t claim_of(const struct member *member, const struct thread *thread,
                         const struct task *task, int signal)
{
    struct sleeping_call call = {0};
    bool is_asleep = tracee_read_call(task, &call) != CALL_NONE;
    if (!signal)
        return 1 + (call.number == SYS_exit_group);
    /* It is aimed at no thread. One that waits for a page says most, then one that is awake. */
    if (signal == SIGKILL)
        return is_asleep ? 1 : 2 + fault_is_evident(&thread->registers);
    if (task_dumps_core(task))
        return UINT64_MAX;
    return died_of(member, thread, signal) ? UINT64_MAX - member->last.turn : 1;
}

/* With no stack left for a handler, the kernel sends a second SIGSEGV that says nothing. */
static struct signal_info fatal_signal_of(const struct member *member)
{
    const struct taken_signal *last = &member->last, *earlier = &member->earlier;
    bool is_second = last->signal.number == SIGSEGV && last->signal.code == SI_KERNEL &&
                     earlier->signal.number == SIGSEGV && earlier->signal.code > 0 &&
                     is_at(&last->registers, &earlier->registers);
    return is_second ? earlier->signal : last->signal;
}

/* A seccomp filter kills without a stop for the signal. */
static struct signal_info unseen_signal(const struct task *task, int signal)
{
    struct sleeping_call call = {.number = -1};
    tracee_read_call(task, &call);
    if (signal != SIGSYS || !task->is_filtered || call.number < 0)
        return (struct signal_info){signal, SIGNAL_CODE_UNKNOWN};
    return (struct signal_info){signal, CODE_SECCOMP, call.pc, .syscall = (int32_t)call.number,
                                .syscall_abi =
                                    arch.elf_machine | __AUDIT_ARCH_64BIT | __AUDIT_ARCH_LE};
}

static void read_name(const struct task *task, const char *file, char name[THREAD_NAME_SIZE])
{
    AUTO_BUFFER struct buffer text = {0};
    if (task_read_file(task, file, &text) == 0)
        strlcpy(name, buffer_text(&text), MIN(text.length, THREAD_NAME_SIZE));
}

static bool read_thread(struct child_target *child, const struct member *member,
                        const struct task *task, int signal, struct thread *thread)
{
    *thread = (struct thread){.tid = task->inner_tid};
    if (member->held_for && tracee_read_registers(task->tid, thread)) {
        thread->vectors = tracee_read_vectors(task->tid, &child->threads.arena);
    } else if (signal && member->last.signal.number == signal && task_dumps_core(task)) {
        thread->registers = member->last.registers;
        thread->thread_pointer = member->last.thread_pointer;
    } else {
        return false;
    }
    read_name(task, "comm", thread->name);
    bool is_last_fatal = died_of(member, thread, signal);
    const struct taken_signal *handled = is_last_fatal ? &member->earlier : &member->last;
    thread->handled = (struct handled_signal){handled->signal, handled->registers.values[arch.pc],
                                              handled->registers.values[arch.sp]};
    thread->also_crashed = is_last_fatal;
    return true;
}

static void take_threads(struct child_target *child, const struct family *family,
                         const struct death *death)
{
    int signal = WIFSIGNALED(death->status) ? WTERMSIG(death->status) : 0;
    CLEANUP(tasks_deinit) struct tasks tasks = {0};
    tasks_read(&tasks, death->pid);
    uint64_t best_claim = 0;
    size_t best = 0;
    for (size_t i = 0; i < tasks.count; i++) {
        const struct task *task = &tasks.all[i];
        const struct member *member = family_find(family, task->tid);
        struct thread thread;
        if (!member || !read_thread(child, member, task, signal, &thread))
            continue;
        *threads_add(&child->threads) = thread;
        uint64_t claim = claim_of(member, &thread, task, signal);
        if (claim <= best_claim)
            continue;
        best_claim = claim;
        best = child->threads.count - 1;
        child->task = *task;
        child->was_handled = thread.handled.signal.number;
        child->target.event.signal =
            thread.also_crashed ? fatal_signal_of(member) : unseen_signal(task, signal);
    }
    if (best_claim)
        child->threads.all[best].also_crashed = false;
}

static void or_else_copy(int *fd, int kept)
{
    if (*fd < 0)
        *fd = fcntl(kept, F_DUPFD_CLOEXEC, 0);
}

bool child_target_init(struct child_target *child, const struct family *family,
                       const struct death *death)
{
    static const struct target_ops ops = {read_memory, procfs_read_map, list_threads, open_file};
    *child = (struct child_target){
        .target = {&ops, {EVENT_CRASH, .monotonic_ns = death->monotonic_ns}},
        .files = {-1, -1, -1},
        .kept_map = -1,
    };
    take_threads(child, family, death);
    if (!child->threads.count)
        return false;
    child->target.has_missed_threads = death->has_missed_threads;
    child->target.event.exit_status = WIFEXITED(death->status) ? WEXITSTATUS(death->status) : 0;
    child->target.event.is_out_of_memory = death->is_out_of_memory;
    child->target.pid = child->task.inner_pid;
    read_name(&child->task, "../../comm", child->target.name);

    /* Here, because Yama lets no other process open the memory. */
    child->files = process_files_open(&child->task);
    const struct member *first = family_find(family, death->pid);
    if (first && first->has_files) {
        or_else_copy(&child->files.memory, first->files.memory);
        or_else_copy(&child->files.auxiliary_vector, first->files.auxiliary_vector);
        child->kept_map = first->files.map;
    }
    return true;
}

void child_target_deinit(struct child_target *child)
{
    close_fd_at(&child->files.memory);
    close_fd_at(&child->files.map);
    close_fd_at(&child->files.auxiliary_vector);
    threads_deinit(&child->threads);
    arena_deinit(&child->arena);
}

/* A hook that has made its report dies with every other signal blocked, even libc's own. */
static bool hook_has_reported(const struct child_target *child)
{
    int signal = child->target.event.signal.number;
    if (!child->target.hook.code || !child->was_handled || !signal || signal == SIGKILL)
        return false;
    uint64_t open =
        SIGNAL_BIT(signal) | SIGNAL_BIT(SIGKILL) | SIGNAL_BIT(SIGSTOP) | SIGNAL_BIT(SIGALRM);
    return (child->task.blocked | open) == UINT64_MAX;
}

/* A supervisor under ours ends with the signal of its child, whose crash has had its report. */
static bool is_relayed(const struct target *target)
{
    return strcmp(target->name, "inquest") == 0 && target->event.signal.code == SI_USER &&
           target->event.signal.sender_pid == target->pid;
}

bool child_target_open(struct child_target *child)
{
    struct target *target = &child->target;
    ptrace_describe(target, &child->task, child->files.auxiliary_vector, &child->arena);
    ptrace_read_hostname(target, &child->task);
    target->cache_limit = 1; /* until there is a budget */
    CLEANUP(process_deinit) struct process process;
    process_init(&process, target);
    target->hook = hook_data_find(&process);
    for (size_t i = 0; i < child->threads.count; i++) {
        struct thread *thread = &child->threads.all[i];
        struct signal_info *handled = &thread->handled.signal;
        if (thread->tid == target->event.tid)
            target->event.signal.access =
                fault_decode_access(process.memory, &target->event.signal, &thread->registers);
        if (thread->handled.pc == thread->registers.values[arch.pc])
            handled->access = fault_decode_access(process.memory, handled, &thread->registers);
    }
    return !hook_has_reported(child) && !is_relayed(target);
}

void child_target_await_end(struct child_target *child, struct deadline deadline)
{
    child->target.proc_directory = child->target.root = NULL; /* its pid may soon be another's */
    struct task task;
    while (task_read_first(&task, child->task.pid) && !deadline_passed(deadline))
        poll(NULL, 0, END_POLL_MS);
}
