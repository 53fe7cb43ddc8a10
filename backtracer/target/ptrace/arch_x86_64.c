#include "backtracer/target/ptrace/tracee.h"

#include <errno.h>
#include <sys/ptrace.h>
#include <sys/user.h>

enum {
    CODE_SEGMENT_64_BIT = 0x33,
    /* Results that only the kernel and a tracer see. */
    ERESTARTSYS = 512,
    ERESTARTNOHAND = 514,
    ERESTART_RESTARTBLOCK = 516,
};

const bool tracee_can_avoid_restart = true;

bool tracee_read_registers(pid_t tid, struct thread *thread)
{
    struct user_regs_struct saved;
    if (ptrace(PTRACE_GETREGS, tid, 0, &saved) != 0)
        return false;
    const uint64_t by_dwarf_number[] = {
        saved.rax, saved.rdx, saved.rcx, saved.rbx, saved.rsi, saved.rdi,
        saved.rbp, saved.rsp, saved.r8,  saved.r9,  saved.r10, saved.r11,
        saved.r12, saved.r13, saved.r14, saved.r15, saved.rip, saved.eflags,
    };
    thread_set_registers(thread, by_dwarf_number);
    thread->thread_pointer = saved.fs_base;
    return true;
}

enum call_fate tracee_read_call(const struct task *task, struct sleeping_call *call)
{
    struct user_regs_struct saved;
    if (ptrace(PTRACE_GETREGS, task->tid, 0, &saved) != 0 || saved.cs != CODE_SEGMENT_64_BIT ||
        (int64_t)saved.orig_rax < 0)
        return CALL_NONE;
    *call = (struct sleeping_call){
        (int64_t)saved.orig_rax,
        {saved.rdi, saved.rsi, saved.rdx, saved.r10, saved.r8, saved.r9},
        saved.rsp,
        saved.rip,
    };
    uint64_t error = -saved.rax;
    if (error == EINTR)
        return CALL_FAILED;
    if (error == ERESTART_RESTARTBLOCK)
        return CALL_RESTARTS;
    return error >= ERESTARTSYS && error <= ERESTARTNOHAND ? CALL_REPEATS : CALL_NONE;
}

void tracee_repeat_call(const struct tracee *tracee, const struct sleeping_call *call)
{
    struct user_regs_struct saved;
    if (ptrace(PTRACE_GETREGS, tracee->task.tid, 0, &saved) != 0)
        return;
    saved.rax = (uint64_t)-ERESTARTNOHAND;
    saved.r10 = call->arguments[3];
    ptrace(PTRACE_SETREGS, tracee->task.tid, 0, &saved);
}

bool tracee_end_repeat(pid_t tid, const struct sleeping_call *call)
{
    struct user_regs_struct saved;
    if (ptrace(PTRACE_GETREGS, tid, 0, &saved) != 0)
        return false;
    saved.r10 = call->arguments[3];
    return ptrace(PTRACE_SETREGS, tid, 0, &saved) == 0 && saved.rax == (uint64_t)-EINTR;
}
