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

void incident_init(struct incident *incident, const ucontext_t *context)
{
    parking_open(&incident->self, context);
    struct crash_context *now = &incident->context;
    for (size_t i = 0; i < sizeof *now; i++) /* not memcpy, which the program may have replaced */
        ((volatile char *)now)[i] = ((const char *)&settings.context)[i];
    now->pid = sys_getpid();
    now->tid = incident->self.record.tid;
    now->monotonic_ns = sys_now();
    now->realtime_ns = sys_clock(CLOCK_REALTIME);
    now->annotations = published.annotations;
    now->journal_slabs = published.journal_slabs;
    incident->sinks_handed_over = 0;
    incident->owns_output = false;
    /* If stderr is closed, the next descriptor that we open may take its number. */
    incident->has_stderr = output_is_still_stream(STDERR_FILENO);
    incident_set_deadline(incident, settings.options.deadline_ms);
}

void incident_set_deadline(struct incident *incident, int64_t deadline_ms)
{
    incident->context.deadline_ms = deadline_ms;
    incident->give_up_at = incident_after_deadline(incident, BACKTRACER_GRACE);
}

void incident_measure_memory(struct incident *incident)
{
    incident->spare_memory = cgroup_headroom("/proc/self/cgroup", files_read);
}

void incident_read_names(struct incident *incident)
{
    struct crash_context *context = &incident->context;
    char comm[WIRE_NAME_SIZE + 1];
    const char *name = incident->self.record.name;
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

void incident_open_output(struct incident *incident)
{
    struct crash_context *context = &incident->context;
    const char *destination = settings.options.output_to;
    bool is_json = settings.options.format == FORMAT_JSON;
    incident->output = output_open(destination, is_json, context);
    incident->owns_output = incident->output >= 0 && option_stream(destination) < 0;
    if (incident->output < 0) {
        context->output_error = -incident->output;
        incident->output = incident->has_stderr ? STDERR_FILENO : -1;
    } else if (incident->owns_output && !is_json && context->kind == WIRE_KIND_CRASH) {
        output_lock(incident->output, incident_step_limit(SECONDS(1)));
    }
}

int64_t incident_after_deadline(const struct incident *incident, int64_t delay)
{
    const struct crash_context *context = &incident->context;
    if (context->deadline_ms == OPTION_UNLIMITED)
        return NEVER;
    return context->monotonic_ns + MILLISECONDS(context->deadline_ms) + delay;
}

int64_t incident_step_limit(int64_t longest)
{
    int64_t quarter = MILLISECONDS(settings.options.deadline_ms) / 4;
    return sys_now() + (quarter > 0 && quarter < longest ? quarter : longest);
}
