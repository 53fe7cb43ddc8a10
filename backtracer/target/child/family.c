#include "backtracer/target/child/family.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "backtracer/base/alloc.h"
#include "backtracer/target/child/exempt.h"
#include "backtracer/target/ptrace/ptrace_target.h"
#include "protocol/signal_names.h"

enum {
    SYSTEM_CALL_STOP = SIGTRAP | 0x80,
    EXIT_STOP_CODE = SIGTRAP | PTRACE_EVENT_EXIT << 8,
    GO_FATAL_STATUS = W_EXITCODE(2, 0),
    /* For a thread that is busy in the kernel when its process is killed. */
    GATHER_MAX_MS = 500,
    FIELDS_TO_FLAGS = 7,     /* in /proc/PID/stat, from the name on */
    FLAG_DUMPS_CORE = 0x200, /* PF_DUMPCORE */
};

#define SIGNAL_STOPS                                                                               \
    (SIGNAL_BIT(SIGSTOP) | SIGNAL_BIT(SIGTSTP) | SIGNAL_BIT(SIGTTIN) | SIGNAL_BIT(SIGTTOU))

bool family_adopt(pid_t child, struct buffer *why)
{
    const long options = PTRACE_O_TRACECLONE | PTRACE_O_TRACEFORK | PTRACE_O_TRACEVFORK |
                         PTRACE_O_TRACEEXEC | PTRACE_O_TRACEEXIT | PTRACE_O_TRACESYSGOOD;
    char self[16] = "";
    if (readlink("/proc/self", self, sizeof self - 1) < 0 || strtol(self, NULL, 10) != getpid()) {
        buffer_add(why, "/proc is missing, or is another PID namespace's");
        return false;
    }
    if (!ptrace_is_available(why))
        return false;
    if (ptrace(PTRACE_SEIZE, child, 0, options) == 0)
        return true;
    int error = errno;
    if (error == EPERM && yama_scope() == 1 && !ptrace_find_tracer(child))
        buffer_add(why, "a security module forbids it"); /* since Yama allows it to a parent */
    else
        ptrace_explain_refusal(child, error, why);
    return false;
}

struct member *family_find(const struct family *family, pid_t tid)
{
    struct member *member = LIST_FIRST(&family->members[tid % FAMILY_BUCKETS]);
    while (member && member->tid != tid)
        member = LIST_NEXT(member, link);
    return member;
}

static struct member *record_of(struct family *family, pid_t tid)
{
    struct member *member = family_find(family, tid);
    if (member)
        return member;
    member = alloc_zeroed(1, sizeof *member);
    member->tid = tid;
    LIST_INSERT_HEAD(&family->members[tid % FAMILY_BUCKETS], member, link);
    return member;
}

static void forget(struct family *family, pid_t tid)
{
    struct member *member = family_find(family, tid);
    if (!member)
        return;
    if (member->has_files) {
        close_fd_at(&member->files.memory);
        close_fd_at(&member->files.map);
        close_fd_at(&member->files.auxiliary_vector);
        family->files_left++;
    }
    LIST_REMOVE(member, link);
    free(member);
}

pid_t family_process_of(pid_t tid)
{
    struct task task;
    return task_read(&task, tid, tid) ? task.pid : 0;
}

struct process_files process_files_open(const struct task *task)
{
    return (struct process_files){task_open(task, "mem", O_RDONLY),
                                  task_open(task, "../../maps", O_RDONLY),
                                  task_open(task, "auxv", O_RDONLY)};
}

bool task_dumps_core(const struct task *task)
{
    AUTO_BUFFER struct buffer text = {0};
    task_read_file(task, "stat", &text);
    const char *field = strrchr(buffer_text(&text), ')');
    for (int i = 0; field && i < FIELDS_TO_FLAGS; i++)
        field = strchr(field + 1, ' ');
    return field && (strtoul(field, NULL, 10) & FLAG_DUMPS_CORE);
}

static void keep_files(struct family *family, pid_t pid)
{
    bool is_process = syscall(SYS_tgkill, pid, pid, 0) == 0 || errno == EPERM;
    struct member *member = is_process && family->files_left ? record_of(family, pid) : NULL;
    if (!member || member->has_files)
        return;
    member->files = process_files_open(&(struct task){pid, pid});
    member->has_files = true;
    family->files_left--;
}

static void resume(const struct family *family, pid_t tid, int signal)
{
    const struct member *member = family_find(family, tid);
    bool is_followed = member && restart_is_under_way(&member->restart);
    ptrace(is_followed ? PTRACE_SYSCALL : PTRACE_CONT, tid, 0, (long)signal);
}

static void remember(struct family *family, pid_t tid, const siginfo_t *info)
{
    struct thread thread = {0};
    if (!tracee_read_registers(tid, &thread))
        return;
    struct member *member = record_of(family, tid);
    /* A handler may go through several signals of its own on its way to the end. */
    if (member->last.signal.code > 0 || member->earlier.signal.code <= 0)
        member->earlier = member->last;
    member->last = (struct taken_signal){fault_of_siginfo(info), thread.registers,
                                         thread.thread_pointer, ++family->turns};
}

static void pass_signal(struct family *family, pid_t tid, int number)
{
    siginfo_t info;
    /* It may have been killed since it stopped, and be at its exit now. We will hear of that. */
    if (ptrace(PTRACE_GETSIGINFO, tid, 0, &info) != 0 || info.si_code == EXIT_STOP_CODE)
        return;
    enum signal_fate fate = family->listener.sees_signal(family->listener.owner, tid, &info);
    if (fate == SIGNAL_IS_DROPPED)
        number = 0;
    if (fate == SIGNAL_IS_CHANGED)
        ptrace(PTRACE_SETSIGINFO, tid, 0, &info);
    if (number && (family->signals & SIGNAL_BIT(number)))
        remember(family, tid, &info);
    if (!signal_is_fault(number, info.si_code))
        restart_see_signal(&record_of(family, tid)->restart, tid, number);
    resume(family, tid, number);
}

static struct death *death_of(const struct family *family, pid_t pid)
{
    struct death *death = LIST_FIRST(&family->deaths);
    while (death && death->pid != pid)
        death = LIST_NEXT(death, link);
    return death;
}

/* As timeout(1) does, to end its command's children. */
static bool kills_its_own_group(pid_t pid)
{
    struct sleeping_call call;
    return task_read_call(&(struct task){pid, pid}, &call) && call.number == SYS_kill &&
           (pid_t)call.arguments[0] <= 0 && (int)call.arguments[1] == SIGKILL;
}

/* Go's runtime, which always has several threads, ends a crash with a status and no signal. */
static bool may_be_crash(const struct family *family, struct death *death)
{
    pid_t pid = death->pid;
    int status = death->status;
    if (status == GO_FATAL_STATUS) {
        AUTO_BUFFER struct buffer text = {0};
        task_read_file(&(struct task){pid, pid}, "status", &text);
        return !strstr(buffer_text(&text), "\nThreads:\t1\n");
    }
    if (WTERMSIG(status) != SIGKILL)
        return true;
    return !kills_its_own_group(pid) && family->listener.wants_kill(family->listener.owner, death);
}

static bool hold_at_exit(struct family *family, pid_t tid)
{
    unsigned long message = 0;
    ptrace(PTRACE_GETEVENTMSG, tid, 0, &message);
    int status = (int)message;
    int signal = WIFSIGNALED(status) ? WTERMSIG(status) : 0;
    if (signal == SIGKILL)
        family->listener.sees_kill(family->listener.owner);
    else if (signal ? !(family->signals & SIGNAL_BIT(signal)) : status != GO_FATAL_STATUS)
        return false;

    pid_t pid = family_process_of(tid);
    struct death *death = death_of(family, pid);
    struct death begun = {.pid = pid, .status = status, .monotonic_ns = monotonic_ns()};
    if (!death && pid && may_be_crash(family, &begun)) {
        death = memcpy(alloc_zeroed(1, sizeof *death), &begun, sizeof begun);
        LIST_INSERT_HEAD(&family->deaths, death, link);
    }
    if (death)
        record_of(family, tid)->held_for = pid;
    return death;
}

static void follow_exec(struct family *family, pid_t pid)
{
    unsigned long former_tid = 0;
    ptrace(PTRACE_GETEVENTMSG, pid, 0, &former_tid);
    forget(family, (pid_t)former_tid);
    forget(family, pid);
    if (exempt_from_tracing(pid)) {
        ptrace(PTRACE_DETACH, pid, 0, 0);
        return;
    }
    keep_files(family, pid);
    resume(family, pid, 0);
}

int family_stop_signal(pid_t tid, int status)
{
    if (!WIFSTOPPED(status) || !(SIGNAL_STOPS & SIGNAL_BIT(MIN(WSTOPSIG(status), NSIG - 1))))
        return 0;
    /* A thread that we trace says this twice: before it takes the signal, and once it has. */
    struct task task;
    bool has_stopped =
        status >> 16 == PTRACE_EVENT_STOP || (task_read(&task, tid, tid) && task.state == 'T');
    return has_stopped ? WSTOPSIG(status) : 0;
}

void family_handle(struct family *family, pid_t tid, int status)
{
    if (!WIFSTOPPED(status)) {
        forget(family, tid);
        return;
    }
    int signal = WSTOPSIG(status);
    switch (status >> 16) {
    case 0:
        if (signal != SYSTEM_CALL_STOP) {
            pass_signal(family, tid, signal);
            return;
        }
        restart_see_call(&record_of(family, tid)->restart, tid);
        break;
    case PTRACE_EVENT_STOP:
        if (signal != SIGTRAP) {
            ptrace(PTRACE_LISTEN, tid, 0, 0); /* it stays stopped, until a SIGCONT */
            return;
        }
        keep_files(family, tid); /* it is new, or has been continued */
        break;
    case PTRACE_EVENT_EXEC:
        follow_exec(family, tid);
        return;
    case PTRACE_EVENT_EXIT:
        if (hold_at_exit(family, tid))
            return;
        break;
    default:
        break;
    }
    resume(family, tid, 0);
}

void family_release(struct family *family, struct death *death)
{
    for (size_t i = 0; i < FAMILY_BUCKETS; i++) {
        for (struct member *at = LIST_FIRST(&family->members[i]); at; at = LIST_NEXT(at, link)) {
            if (at->held_for != death->pid)
                continue;
            at->held_for = 0;
            ptrace(PTRACE_CONT, at->tid, 0, 0);
        }
    }
    LIST_REMOVE(death, link);
    free(death);
}

/* Before Linux 5.16, the thread that dumps core waits until the others are past their stops. */
static bool waits_for_the_others(const struct family *family, const struct death *death,
                                 const struct task *task)
{
    const struct member *member = family_find(family, task->tid);
    return member && member->last.signal.number == WTERMSIG(death->status) && task->state == 'D' &&
           task_dumps_core(task);
}

static void gather(struct family *family, struct death *death)
{
    CLEANUP(tasks_deinit) struct tasks tasks = {0};
    tasks_read(&tasks, death->pid);
    size_t missing = 0, doomed = 0;
    for (const struct task *task = tasks.all; tasks.count && task < tasks.all + tasks.count;
         task++) {
        const struct member *member = family_find(family, task->tid);
        if ((member && member->held_for) || waits_for_the_others(family, death, task))
            continue;
        missing++;
        doomed += (task->pending & SIGNAL_BIT(SIGKILL)) || task->state == 'R' || task->state == 't';
    }
    if (missing && !deadline_passed(deadline_after(death->monotonic_ns, GATHER_MAX_MS)))
        return;
    /* One thread may end alone, as under SECCOMP_RET_KILL_THREAD. */
    if (!tasks.count || (WTERMSIG(death->status) != SIGKILL && doomed < missing) ||
        (missing && WTERMSIG(death->status) == SIGSYS)) {
        family_release(family, death);
        return;
    }
    death->is_complete = true;
    death->has_missed_threads = missing;
    family->listener.takes_death(family->listener.owner, death);
}

bool family_gather(struct family *family)
{
    bool is_waiting = false;
    for (struct death *death = LIST_FIRST(&family->deaths), *next; death; death = next) {
        next = LIST_NEXT(death, link);
        if (death->is_complete)
            continue;
        is_waiting = true;
        gather(family, death);
    }
    return is_waiting;
}
