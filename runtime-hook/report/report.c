#include "runtime-hook/report/report.h"

#include <fcntl.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "protocol/cgroup.h"
#include "protocol/option_parser.h"
#include "runtime-hook/report/output.h"
#include "runtime-hook/state/published.h"
#include "runtime-hook/state/settings.h"
#include "runtime-hook/sys/files.h"
#include "runtime-hook/sys/line.h"
#include "runtime-hook/sys/sys.h"

/* The hook has a second after the deadline. The rest of it is for its own last line. */
#define BACKTRACER_GRACE MILLISECONDS(700)

void wire_signal_init(struct wire_signal *signal, const siginfo_t *info, const ucontext_t *context)
{
    *signal = (struct wire_signal){.number = info->si_signo, .code = info->si_code};
    if (info->si_code <= 0) {
        signal->sender_pid = info->si_pid;
        signal->sender_uid = info->si_uid;
        return;
    }
    signal->address = (uintptr_t)info->si_addr;
    if (info->si_signo == SIGSYS) {
        signal->syscall = info->si_syscall;
        signal->syscall_abi = info->si_arch;
    }
    arch_read_trap(context, signal);
}

void report_init(struct report *report, const ucontext_t *context)
{
    stopped_threads_open(&report->self, context);
    struct crash_context *now = &report->context;
    for (size_t i = 0; i < sizeof *now; i++) /* not memcpy, which the program may have replaced */
        ((volatile char *)now)[i] = ((const char *)&settings.context)[i];
    now->pid = sys_getpid();
    now->tid = report->self.record.tid;
    now->monotonic_ns = sys_now();
    now->realtime_ns = sys_clock(CLOCK_REALTIME);
    now->annotations = published.annotations;
    now->journal_slabs = published.journal_slabs;
    report->sinks_handed_over = 0;
    report->owns_output = false;
    /* If stderr is closed, the next descriptor that we open may take its number. */
    report->has_stderr = output_is_still_stream(STDERR_FILENO);
    report_set_deadline(report, settings.options.deadline_ms);
}

void report_set_deadline(struct report *report, int64_t deadline_ms)
{
    report->context.deadline_ms = deadline_ms;
    report->give_up_at = report_after_deadline(report, BACKTRACER_GRACE);
}

void report_measure_memory(struct report *report)
{
    report->spare_memory = cgroup_headroom("/proc/self/cgroup", files_read);
}

void report_read_names(struct report *report)
{
    struct crash_context *context = &report->context;
    char comm[WIRE_NAME_SIZE + 1];
    const char *name = report->self.record.name;
    if (context->tid != context->pid) {
        long length = files_read("/proc/self/comm", comm, sizeof comm);
        comm[length > 0 ? length - 1 : 0] = '\0';
        name = comm;
    }
    LINE_PRINT(context->process_name, "%s", name);

    struct utsname host;
    if (SYS(uname, &host) == 0)
        LINE_PRINT(context->hostname, "%s", host.nodename);
}

void report_open_output(struct report *report)
{
    struct crash_context *context = &report->context;
    const char *destination = settings.options.output_to;
    bool is_json = settings.options.format == FORMAT_JSON;
    report->output = output_open(destination, is_json, context);
    report->owns_output = report->output >= 0 && option_stream(destination) < 0;
    if (report->output < 0) {
        context->output_error = -report->output;
        report->output = report->has_stderr ? STDERR_FILENO : -1;
    }
}

int64_t report_after_deadline(const struct report *report, int64_t delay)
{
    const struct crash_context *context = &report->context;
    if (context->deadline_ms == OPTION_UNLIMITED)
        return NEVER;
    return context->monotonic_ns + MILLISECONDS(context->deadline_ms) + delay;
}

int64_t report_step_limit(int64_t longest)
{
    int64_t quarter = MILLISECONDS(settings.options.deadline_ms) / 4;
    return sys_now() + (quarter > 0 && quarter < longest ? quarter : longest);
}
