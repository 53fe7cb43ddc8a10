#include "backtracer/target/ptrace/tracee.h"

#include <elf.h>
#include <errno.h>
#include <stddef.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/uio.h>
#include <sys/user.h>

#include "protocol/arch_aarch64.h"
#include "protocol/signal_names.h"

/* The kernel has made up its mind before the stop, and does not show how. */
const bool tracee_can_avoid_restart = false;

static bool write_set(pid_t tid, long set, void *values, size_t size)
{
    return ptrace(PTRACE_SETREGSET, tid, set, &(struct iovec){values, size}) == 0;
}

static bool read_set(pid_t tid, long set, void *values, size_t size)
{
    return ptrace(PTRACE_GETREGSET, tid, set, &(struct iovec){values, size}) == 0;
}

/* The kernel has them in DWARF's order: x0 to x30, sp, pc and the flags. */
bool tracee_read_registers(pid_t tid, struct thread *thread)
{
    uint64_t values[REGISTER_COUNT];
    _Static_assert(sizeof(struct user_regs_struct) <= sizeof values, "they fit");
    if (!read_set(tid, NT_PRSTATUS, values, sizeof(struct user_regs_struct)))
        return false;
    thread_set_registers(thread, values);
    return read_set(tid, NT_ARM_TLS, &thread->thread_pointer, sizeof thread->thread_pointer);
}

static bool is_call_at(pid_t tid, uint64_t address)
{
    return (uint32_t)ptrace(PTRACE_PEEKTEXT, tid, address, 0) == SVC_0;
}

static bool recover_from_wrapper(pid_t tid, const struct user_regs_struct *saved,
                                 uint64_t *argument)
{
    struct call_site site;
    uint64_t start = saved->pc - offsetof(struct call_site, after);
    for (size_t at = 0; at < sizeof site; at += sizeof(long)) {
        long word = ptrace(PTRACE_PEEKTEXT, tid, start + at, 0);
        memcpy((char *)&site + at, &word, sizeof word);
    }
    unsigned copy = call_site_argument_register(&site);
    *argument = saved->regs[copy];
    return copy;
}

static bool recover_from_earlier(const struct sleeping_call *earlier, struct sleeping_call *call)
{
    call->arguments[0] = earlier->arguments[0];
    return memcmp(call, earlier, sizeof *call) == 0;
}

/*
 * The kernel has a copy, which /proc shows for as long as the thread counts as being in a call. But
 * newer kernels overwrite that too when we say so.
 */
static bool recover_from_kernel(const struct task *task, struct sleeping_call *call)
{
    int number = (int)call->number;
    bool is_known = write_set(task->tid, NT_ARM_SYSTEM_CALL, &number, sizeof number) &&
                    task_read_call(task, call);
    write_set(task->tid, NT_ARM_SYSTEM_CALL, &(int){-1}, sizeof(int));
    return is_known && call->arguments[0] != (uint64_t)-EINTR;
}

/*
 * A call that the kernel will resume has been rewound already. In one that has failed, the result
 * has replaced the first argument.
 */
enum call_fate tracee_read_call(const struct task *task, struct sleeping_call *call)
{
    struct user_regs_struct saved;
    if (!read_set(task->tid, NT_PRSTATUS, &saved, sizeof saved))
        return CALL_NONE;
    const unsigned long long *x = saved.regs;
    const struct sleeping_call earlier = *call;
    *call =
        (struct sleeping_call){(int)x[8], {x[0], x[1], x[2], x[3], x[4], x[5]}, saved.sp, saved.pc};
    if (is_call_at(task->tid, saved.pc)) {
        call->pc += sizeof SVC_0;
        return CALL_REPEATS;
    }
    if (x[0] != (uint64_t)-EINTR || !is_call_at(task->tid, saved.pc - sizeof SVC_0))
        return CALL_NONE;
    bool is_recovered = recover_from_wrapper(task->tid, &saved, &call->arguments[0]) ||
                        recover_from_earlier(&earlier, call) || recover_from_kernel(task, call);
    return is_recovered ? CALL_FAILED : CALL_NONE;
}

static bool will_run_handler(const struct tracee *tracee)
{
    struct task now;
    if (!task_read(&now, tracee->task.pid, tracee->task.tid))
        return false;
    uint64_t due = now.pending | (now.tid == now.pid ? now.pending_for_process : 0) |
                   (tracee->signal ? SIGNAL_BIT(tracee->signal) : 0);
    return due & now.caught & ~now.blocked;
}

/* The kernel would not undo our rewinding for a handler, so we must. */
void tracee_repeat_call(const struct tracee *tracee, const struct sleeping_call *call)
{
    struct user_regs_struct saved;
    if (!read_set(tracee->task.tid, NT_PRSTATUS, &saved, sizeof saved))
        return;
    bool must_fail = will_run_handler(tracee);
    saved.regs[0] = must_fail ? (uint64_t)-EINTR : call->arguments[0];
    saved.regs[3] = call->arguments[3];
    saved.pc = must_fail ? call->pc : call->pc - sizeof SVC_0;
    write_set(tracee->task.tid, NT_PRSTATUS, &saved, sizeof saved);
}

bool tracee_end_repeat(pid_t tid, const struct sleeping_call *call)
{
    struct user_regs_struct saved;
    if (!read_set(tid, NT_PRSTATUS, &saved, sizeof saved))
        return false;
    saved.regs[3] = call->arguments[3];
    return write_set(tid, NT_PRSTATUS, &saved, sizeof saved) && saved.regs[0] == (uint64_t)-EINTR;
}
