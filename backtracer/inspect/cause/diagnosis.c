/*
 * Why the process died, from the siginfo, the memory map, the faulting instruction and the stack.
 * Where the evidence does not settle it, the cause is "unknown".
 */
#include <linux/audit.h>
#include <signal.h>

#include "backtracer/arch/arch.h"
#include "backtracer/arch/system_call.h"
#include "backtracer/base/units.h"
#include "backtracer/inspect/cause/evidence.h"
#include "protocol/signal_names.h"

enum {
    CODE_SECCOMP = 1,
    NEAR_LIMIT_DIVISOR = 10
};

void evidence_conclude(const struct evidence *evidence, enum cause_kind kind, const char *format,
                       ...)
{
    va_list arguments;
    va_start(arguments, format);
    evidence->report->cause.summary = arena_vformat(&evidence->report->arena, format, arguments);
    va_end(arguments);
    evidence->report->cause.kind = kind;
}

static void diagnose_sent(const struct evidence *evidence)
{
    const struct signal_info *signal = evidence->signal;
    const char *name = signal_name(signal->number);
    const char *sender = evidence->report->signal.sender_name;
    if (!signal_has_sender(signal->code))
        evidence_conclude(evidence, CAUSE_SENT_SIGNAL, "%s was sent by %s", name,
                          signal->code == SI_TIMER ? "a timer" : "the kernel");
    else if (signal->sender_pid == evidence->report->pid)
        evidence_conclude(evidence, CAUSE_SENT_SIGNAL, "%s was raised within the process", name);
    else if (!signal->sender_pid)
        evidence_conclude(evidence, CAUSE_SENT_SIGNAL,
                          "%s was sent from outside this PID namespace, by uid %u", name,
                          signal->sender_uid);
    else
        evidence_conclude(evidence, CAUSE_SENT_SIGNAL, "%s was sent by %s%spid %d%s, uid %u", name,
                          sender ? sender : "", sender ? " (" : "", signal->sender_pid,
                          sender ? ")" : "", signal->sender_uid);
}

static void diagnose_arithmetic(const struct evidence *evidence)
{
    int code = evidence->signal->code;
    if (code == FPE_FLTDIV)
        evidence_conclude(evidence, CAUSE_DIVIDE_BY_ZERO, "floating-point division by zero");
    else if (code != FPE_INTDIV)
        evidence_conclude(evidence, CAUSE_UNKNOWN,
                          "a floating-point exception that the program had enabled");
    else if (fault_division_overflowed(evidence->process->memory, evidence->registers))
        evidence_conclude(evidence, CAUSE_UNKNOWN,
                          "integer division overflowed, as INT_MIN / -1 does");
    else
        evidence_conclude(evidence, CAUSE_DIVIDE_BY_ZERO, "integer division by zero");
}

static void diagnose_illegal_instruction(const struct evidence *evidence)
{
    if (diagnose_v8_memory(evidence) || diagnose_panic(evidence))
        return;
    uint64_t address;
    if (fault_explain_protection(evidence->process->memory, evidence->registers, &address) ==
        PROTECTION_WILD_RETURN)
        evidence_conclude(evidence, CAUSE_WILD_POINTER,
                          "wild pointer: the return address on the stack failed authentication");
    else if (fault_is_planted_trap(evidence->process->memory, evidence->registers->values[arch.pc]))
        evidence_conclude(evidence, CAUSE_ILLEGAL_INSTRUCTION,
                          "illegal instruction: one that compilers plant, for __builtin_trap or "
                          "for code that must not be reached");
    else
        evidence_conclude(evidence, CAUSE_ILLEGAL_INSTRUCTION,
                          "illegal instruction: this CPU lacks it, or these bytes are not code");
}

static void diagnose_refused_syscall(const struct evidence *evidence)
{
    const struct signal_info *signal = evidence->signal;
    struct report *report = evidence->report;
    bool is_native =
        signal->syscall_abi == (arch.elf_machine | __AUDIT_ARCH_64BIT | __AUDIT_ARCH_LE);
    const char *name = is_native ? system_call_name(signal->syscall) : NULL;
    if (!name)
        name = arena_format(&report->arena, "%d", signal->syscall);
    if (report->signal.number == SIGSYS)
        report->signal.syscall = name;
    evidence_conclude(evidence, CAUSE_SECCOMP, "a seccomp filter refused the system call %s%s",
                      name, is_native ? "" : " of a foreign ABI");
}

static void find_cause(const struct evidence *evidence)
{
    const struct signal_info *signal = evidence->signal;
    bool is_fault = signal->code > 0 && (SIGNALS_FAULTS & SIGNAL_BIT(signal->number));
    if (diagnose_go(evidence) || !signal->number || signal->code == SIGNAL_CODE_UNKNOWN)
        return;
    if (signal->number == SIGABRT && signal->sender_pid == evidence->report->pid)
        diagnose_abort(evidence);
    else if (!is_fault)
        diagnose_sent(evidence);
    else if (signal->number == SIGSEGV || signal->number == SIGBUS)
        diagnose_memory_fault(evidence);
    else if (signal->number == SIGFPE)
        diagnose_arithmetic(evidence);
    else if (signal->number == SIGILL)
        diagnose_illegal_instruction(evidence);
    else if (signal->number == SIGTRAP && !diagnose_v8_memory(evidence) &&
             !diagnose_panic(evidence))
        evidence_conclude(evidence, CAUSE_TRAP,
                          "a breakpoint or trap instruction, with no debugger attached");
    else if (signal->number == SIGSYS && signal->code == CODE_SECCOMP)
        diagnose_refused_syscall(evidence);

    enum cause_kind kind = evidence->report->cause.kind;
    if (kind == CAUSE_ABORT || kind == CAUSE_TRAP || kind == CAUSE_ILLEGAL_INSTRUCTION)
        v8_add_message(evidence);
}

static void explain(struct inspection *inspection, const struct signal_info *signal,
                    const struct registers *registers, size_t first_frame,
                    struct question *question)
{
    struct report *report = inspection->report;
    struct evidence evidence = {inspection,
                                report,
                                inspection->process,
                                signal,
                                registers,
                                &report->threads[0]->stack,
                                &inspection->snapshot->selected[0].stack,
                                first_frame};
    report->abort_message = NULL;
    find_cause(&evidence);
    diagnose_expression(&evidence, question);
}

void inspect_cause(struct inspection *inspection)
{
    struct report *report = inspection->report;
    const struct snapshot *snapshot = inspection->snapshot;
    struct question *question = report->cause.question;
    report->cause = (struct report_cause){CAUSE_UNKNOWN, "the evidence does not say",
                                          .misuse = report->cause.misuse};
    if (!report->thread_count || !inspection->process->memory ||
        !(signal_name(snapshot->signal.number) || inspection->process->target->event.exit_status))
        return;

    /* The handler of a trap or of a sent signal does ordinary work, and can have bugs of its own.
     */
    const struct signal_info *first = &snapshot->first.signal;
    if (first->number && first->number != snapshot->signal.number &&
        snapshot->signal.number == SIGABRT && !first_signal_is_fault(first)) {
        explain(inspection, &snapshot->signal, &snapshot->selected[0].thread->registers, 0, NULL);
        if (report->cause.kind != CAUSE_ABORT) {
            inspect_forget_first_signal(inspection);
            return;
        }
    }
    explain(inspection, first->number ? first : &snapshot->signal,
            snapshot_fault_registers(snapshot), snapshot_fault_frame(snapshot), question);
}

void inspect_kill(struct inspection *inspection)
{
    struct report *report = inspection->report;
    const struct evidence evidence = {inspection, report};
    int64_t limit = report->memory.limit;
    if (!inspection->process->target->event.is_out_of_memory)
        evidence_conclude(&evidence, CAUSE_KILLED,
                          "killed by SIGKILL, whose sender the kernel does not tell");
    /* The machine may have run out, with room to spare in the cgroup. */
    else if (limit && report->memory.used >= limit - limit / NEAR_LIMIT_DIVISOR)
        evidence_conclude(
            &evidence, CAUSE_OUT_OF_MEMORY,
            "out of memory: the kernel killed the process at its cgroup's limit of %s",
            size_text((uint64_t)limit).text);
    else
        evidence_conclude(&evidence, CAUSE_OUT_OF_MEMORY,
                          "out of memory: the kernel's OOM killer ended the process");
}
