/* What the target says outright: the process, the moment and the signal. */
#include "backtracer/inspect/inspection.h"

#include <signal.h>
#include <time.h>

#include "backtracer/arch/arch.h"
#include "backtracer/inspect/disclosure.h"
#include "backtracer/report/identity/identity.h"
#include "backtracer/target/hook_data.h"
#include "backtracer/target/procfs.h"
#include "protocol/signal_names.h"

enum {
    ANY_SIGNAL = 0
};

#define CODE(signal, name)                                                                         \
    {                                                                                              \
        signal, name, #name                                                                        \
    }

static const struct {
    int signal;
    int code;
    const char *name;
} codes[] = {
    CODE(ANY_SIGNAL, SI_USER),    CODE(ANY_SIGNAL, SI_KERNEL),  CODE(ANY_SIGNAL, SI_QUEUE),
    CODE(ANY_SIGNAL, SI_TIMER),   CODE(ANY_SIGNAL, SI_MESGQ),   CODE(ANY_SIGNAL, SI_ASYNCIO),
    CODE(ANY_SIGNAL, SI_SIGIO),   CODE(ANY_SIGNAL, SI_TKILL),   CODE(SIGSEGV, SEGV_MAPERR),
    CODE(SIGSEGV, SEGV_ACCERR),   CODE(SIGSEGV, SEGV_BNDERR),   CODE(SIGSEGV, SEGV_PKUERR),
    {SIGSEGV, 8, "SEGV_MTEAERR"}, {SIGSEGV, 9, "SEGV_MTESERR"}, {SIGSEGV, 10, "SEGV_CPERR"},
    CODE(SIGBUS, BUS_ADRALN),     CODE(SIGBUS, BUS_ADRERR),     CODE(SIGBUS, BUS_OBJERR),
    CODE(SIGBUS, BUS_MCEERR_AR),  CODE(SIGBUS, BUS_MCEERR_AO),  CODE(SIGILL, ILL_ILLOPC),
    CODE(SIGILL, ILL_ILLOPN),     CODE(SIGILL, ILL_ILLADR),     CODE(SIGILL, ILL_ILLTRP),
    CODE(SIGILL, ILL_PRVOPC),     CODE(SIGILL, ILL_PRVREG),     CODE(SIGILL, ILL_COPROC),
    CODE(SIGILL, ILL_BADSTK),     CODE(SIGFPE, FPE_INTDIV),     CODE(SIGFPE, FPE_INTOVF),
    CODE(SIGFPE, FPE_FLTDIV),     CODE(SIGFPE, FPE_FLTOVF),     CODE(SIGFPE, FPE_FLTUND),
    CODE(SIGFPE, FPE_FLTRES),     CODE(SIGFPE, FPE_FLTINV),     CODE(SIGFPE, FPE_FLTSUB),
    CODE(SIGTRAP, TRAP_BRKPT),    CODE(SIGTRAP, TRAP_TRACE),    CODE(SIGTRAP, TRAP_BRANCH),
    CODE(SIGTRAP, TRAP_HWBKPT),   {SIGSYS, 1, "SYS_SECCOMP"},   {SIGSYS, 2, "SYS_USER_DISPATCH"},
};

static const char *code_name(const struct signal_info *signal)
{
    for (size_t i = 0; i < COUNT_OF(codes); i++) {
        if (codes[i].code == signal->code &&
            (codes[i].signal == ANY_SIGNAL || codes[i].signal == signal->number))
            return codes[i].name;
    }
    return NULL;
}

void inspect_forget_first_signal(struct inspection *inspection)
{
    inspection->snapshot->first = (struct first_signal){0};
    struct stack *stack = &inspection->report->threads[0]->stack;
    for (size_t i = 0; i < stack->count; i++)
        stack->frames[i].is_fault = false;
    inspect_registers(inspection);
}

void inspect_first_signal(struct inspection *inspection)
{
    const struct signal_info *first = &inspection->snapshot->first.signal;
    struct notes *notes = &inspection->report->notes;
    int exit_status = inspection->process->target->event.exit_status;
    if (exit_status)
        notes_add(notes, NOTE_PROGRAM_HANDLER, "Go's runtime ended the process with exit status %d",
                  exit_status);
    if (!first->number || exit_status)
        return;
    if (first->number == inspection->snapshot->signal.number) {
        notes_add(notes, NOTE_PROGRAM_HANDLER,
                  "the program's own handler ran first; this is the signal that it received");
        return;
    }
    const char *address = "";
    if (signal_has_address(first->number, first->code))
        address =
            disclosure_words(inspection, disclosure_of_signal(inspection, first), first->address);
    notes_add(notes, NOTE_PROGRAM_HANDLER,
              "the program's own handler for %s%s%s raised this signal", signal_name(first->number),
              *address ? " at address " : "", address);
}

void inspect_signal(struct inspection *inspection)
{
    const struct snapshot *snapshot = inspection->snapshot;
    const struct signal_info *raw = &snapshot->signal;
    struct report_signal *signal = &inspection->report->signal;
    if (inspection->process->target->event.exit_status && !snapshot->first.registers.known)
        inspection->failure = "the process exited of its own accord";
    if (!raw->number)
        return;
    *signal = (struct report_signal){
        .number = raw->number,
        .name = signal_name(raw->number),
        .code = code_name(raw),
        .has_address = signal_has_address(raw->number, raw->code),
        .address = raw->address,
        .access = fault_access(raw),
        .has_sender = signal_has_sender(raw->code),
        .sender_pid = raw->sender_pid,
        .sender_uid = raw->sender_uid,
    };
    if (signal->has_address)
        signal->verdict = disclosure_of_signal(inspection, raw);
    /* A sender such as kill(1) is often gone by now. */
    if (signal->has_sender && signal->sender_pid > 0)
        signal->sender_name = procfs_name_of_process(
            inspection->process->target, signal->sender_pid, &inspection->report->arena);
}

static const char *format_timestamp(struct arena *arena, int64_t realtime_ns)
{
    time_t seconds = realtime_ns / NS_PER_SECOND;
    struct tm utc;
    char text[sizeof "2026-01-31T23:59:59"];
    if (realtime_ns <= 0 || !gmtime_r(&seconds, &utc) ||
        !strftime(text, sizeof text, "%FT%T", &utc))
        return NULL;
    return arena_format(arena, "%s.%03dZ", text, (int)(realtime_ns % NS_PER_SECOND / NS_PER_MS));
}

static const char *label(struct arena *arena, const char *text)
{
    return text && *text ? arena_string(arena, text) : NULL;
}

void inspect_event(struct inspection *inspection)
{
    struct target *target = inspection->process->target;
    struct report *report = inspection->report;
    struct arena *arena = &report->arena;
    report->pid = target->pid;
    report->architecture = arch.name;
    report->timestamp = format_timestamp(arena, target->event.realtime_ns);
    report->process_name = label(arena, target->name);
    report->hostname = label(arena, target->hostname);
    report_assign_id(report, target->event.realtime_ns);
    report->service = label(arena, inspection->options->service);
    report->release = label(arena, inspection->options->release);
    report->environment = label(arena, inspection->options->environment);
    if (report->kind == REPORT_STALL)
        report->stall.name = hook_data_read_stall(target, &report->stall.ms, arena);
    const struct image *program =
        inspection->process->memory ? process_program(inspection->process) : NULL;
    if (program && *program->path)
        report->executable = arena_string(arena, program->path);
}
