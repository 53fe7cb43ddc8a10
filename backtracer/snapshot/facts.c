/* What the crash context says outright: the process, the moment and the signal. */
#include "backtracer/snapshot/capture.h"

#include <signal.h>
#include <string.h>
#include <time.h>

#include "backtracer/arch/arch.h"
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

static const char *code_name(const struct wire_signal *signal)
{
    for (size_t i = 0; i < COUNT_OF(codes); i++) {
        if (codes[i].code == signal->code &&
            (codes[i].signal == ANY_SIGNAL || codes[i].signal == signal->number))
            return codes[i].name;
    }
    return NULL;
}

static enum access access_named(const char *name)
{
    enum access access = name ? ACCESS_EXECUTE : ACCESS_UNKNOWN;
    while (access && strcmp(name, access_names[access]) != 0)
        access--;
    return access;
}

void capture_signal(struct report *report, const struct wire_signal *signal)
{
    report->signal = (struct report_signal){
        .number = signal->number,
        .name = signal_name(signal->number),
        .code = code_name(signal),
        .has_address = signal_has_address(signal->number, signal->code),
        .address = signal->address,
        .access = access_named(arch.access_of(signal)),
        .has_sender = signal_has_sender(signal->code),
        .sender_pid = signal->sender_pid,
        .sender_uid = signal->sender_uid,
    };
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

void capture_facts(struct report *report, const struct crash_context *context)
{
    struct arena *arena = &report->arena;
    report->pid = context->pid;
    if (context->kind != WIRE_KIND_CRASH)
        report->kind = context->kind == WIRE_KIND_STALL ? REPORT_STALL : REPORT_DUMP;
    report->architecture = arch.name;
    if (report->kind == REPORT_CRASH)
        capture_signal(report, &context->signal);
    report->timestamp = format_timestamp(arena, context->realtime_ns);
    if (*context->process_name)
        report->process_name = arena_substring(arena, context->process_name, WIRE_NAME_SIZE);
    if (*context->hostname)
        report->hostname = arena_substring(arena, context->hostname, WIRE_HOSTNAME_SIZE);
}
