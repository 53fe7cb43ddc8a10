#include "backtracer/cli/doctor/trial_checks.h"

#include <errno.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "backtracer/base/code_owner.h"
#include "backtracer/base/memory_budget.h"
#include "backtracer/cli/doctor/trial.h"
#include "protocol/signal_names.h"
#include "protocol/version.h"

#define FIX_INSTALL "install bin/, lib/ and libexec/ from one release, built for this system"
#define FIX_PROCESSES "raise the hard limit on processes (ulimit -Hu, pids.max, TasksMax=)"
#define FIX_SECCOMP "let the seccomp filter allow the hook's clone, execve and socketpair"
#define FIX_DEADLINE "allow more time with deadline="
#define FIX_MEMORY "raise the limits on memory (ulimit -Hv, memory.max)"

enum {
    EXIT_OF_DYNAMIC_LINKER = 127,
    AMPLE_MEMORY = 16 << 20
};

static const char *const fixes_by_errno[] = {
    [EAGAIN] = FIX_PROCESSES, [EPERM] = FIX_SECCOMP, [ENOSYS] = FIX_SECCOMP,
    [ENOEXEC] = FIX_INSTALL,  [ENOMEM] = FIX_MEMORY,
};

static const char *const fixes_by_note[NOTE_UNKNOWN + 1] = {
    [NOTE_SYMBOLS_NO_WORKER] = FIX_PROCESSES,
    [NOTE_NO_PROC] = "mount /proc",
    [NOTE_THREAD_NOT_STOPPED] = "raise the limit on pending signals (ulimit -i, LimitSIGPENDING=)",
    [NOTE_DEADLINE] = FIX_DEADLINE,
    [NOTE_SYMBOLS_DEADLINE] = FIX_DEADLINE,
    [NOTE_MEMORY] = FIX_MEMORY,
    [NOTE_SYMBOLS_MEMORY] = FIX_MEMORY,
};

static int fatal_signal(const struct trial *trial)
{
    return WIFSIGNALED(trial->status) ? WTERMSIG(trial->status) : 0;
}

static const char *fix_for_ending(const struct trial *trial)
{
    size_t error = (size_t)trial->start_error;
    if (error)
        return error < COUNT_OF(fixes_by_errno) ? fixes_by_errno[error] : NULL;
    if (trial->timed_out)
        return FIX_DEADLINE;
    if (trial->status == W_EXITCODE(EXIT_OF_DYNAMIC_LINKER, 0))
        return "install that library, in a directory that needs no LD_LIBRARY_PATH";
    return fatal_signal(trial) == SIGSYS ? FIX_SECCOMP : NULL;
}

static bool is_memory_scarce(void)
{
    struct rlimit space, data;
    return (getrlimit(RLIMIT_AS, &space) == 0 && space.rlim_max != RLIM_INFINITY) ||
           (getrlimit(RLIMIT_DATA, &data) == 0 && data.rlim_max != RLIM_INFINITY) ||
           memory_budget_left(memory_budget_for(OPTION_AUTO), 0) < AMPLE_MEMORY;
}

static const char *fix_for_failure(const struct trial *trial)
{
    const char *fix = fix_for_ending(trial);
    if (fix || trial->start_error)
        return fix;
    /* The dynamic linker complains of a hook that it cannot load, and goes on without. */
    if (fatal_signal(trial) == trial->signal && !trial->tree)
        return trial->output.length ? FIX_INSTALL : NULL;
    if (trial->options->deadline_ms > 0 && trial->report.elapsed_ms >= trial->options->deadline_ms)
        return FIX_DEADLINE;

    CLEANUP(trial_deinit) struct trial launch;
    trial_rehearse_launch(&launch, trial->options);
    fix = fix_for_ending(&launch);
    if (fix || launch.start_error)
        return fix;
    if (strcmp(buffer_text(&launch.output), "inquest-backtracer " INQUEST_VERSION "\n") != 0)
        return FIX_INSTALL;
    return is_memory_scarce() ? FIX_MEMORY : NULL;
}

/* Adds the first line that the child or the backtracer printed, which often has the cause. */
static void fail(struct findings *findings, const struct trial *trial, const char *what,
                 const char *why)
{
    const char *output = buffer_text(&trial->output);
    findings_add(findings, FINDING_FAILURE, fix_for_failure(trial), "%s: %s%s%.*s", what, why,
                 *output ? "; it said: " : "", (int)strcspn(output, "\n"), output);
}

/* True if the child wrote a report and died of its own signal. */
static bool check_death(struct findings *findings, const struct trial *trial)
{
    int signal = fatal_signal(trial);
    if (trial->start_error)
        fail(findings, trial, "cannot start a test child", strerror(trial->start_error));
    else if (trial->timed_out)
        fail(findings, trial, "the test child hung", "it was still there well after the deadline");
    else if (!signal)
        fail(findings, trial, "the test child did not crash", "it exited");
    else if (signal != trial->signal)
        fail(findings, trial, "the test child died of another cause", strsignal(signal));
    else if (trial->damage)
        findings_add(findings, FINDING_FAILURE, FIX_INSTALL, "the test report %s", trial->damage);
    else if (!trial->tree)
        fail(findings, trial, "the hook did not answer", "the test child died with no report");
    else
        return true;
    return false;
}

static void check_version(struct findings *findings, const struct trial *trial, const char *role)
{
    const char *version = trial->report.writer_version ? trial->report.writer_version : "";
    if (strcmp(version, INQUEST_VERSION) == 0)
        findings_add(findings, FINDING_OK, NULL, "the %s runs, and is release %s", role, version);
    else
        findings_add(findings, FINDING_WARNING, FIX_INSTALL,
                     "the %s is release %s, but this command is " INQUEST_VERSION, role, version);
}

/* Some libcs leave SIGABRT blocked, and the hook must have kept it deliverable. */
static void check_blocked_abort(struct findings *findings, const struct flags *flags)
{
    CLEANUP(trial_deinit) struct trial trial;
    trial_run(&trial, flags, "backtracer=/,socket=", SIGABRT);
    if (!trial.tree && fatal_signal(&trial) == SIGABRT)
        findings_add(findings, FINDING_WARNING,
                     flags->options.unblock ? NULL : "take out unblock=no",
                     "an abort in a thread that blocks its signals gets no report");
    else if (check_death(findings, &trial))
        findings_add(findings, FINDING_OK, NULL,
                     "an abort in a thread that blocks its signals gets a report");
}

static const struct note *find_note(const struct report *report, enum note_code code)
{
    for (size_t i = 0; i < report->notes.count; i++) {
        if (report->notes.all[i].code == code)
            return &report->notes.all[i];
    }
    return NULL;
}

static void check_notes(struct findings *findings, const struct options *options,
                        const struct report *report)
{
    for (size_t i = 0; i < report->notes.count; i++) {
        const struct note *note = &report->notes.all[i];
        bool is_by_option = options->max_memory > 0 &&
                            (note->code == NOTE_MEMORY || note->code == NOTE_SYMBOLS_MEMORY);
        if (note->code == NOTE_UNKNOWN || note == find_note(report, note->code))
            findings_add(findings, FINDING_WARNING,
                         is_by_option ? "raise max-memory=, or take it out"
                                      : fixes_by_note[note->code],
                         "%s (%s)", note->text, note_code_names[note->code]);
    }
}

static void check_stacks(struct findings *findings, const struct report *report)
{
    size_t unwound = 0;
    while (unwound < report->thread_count && report->threads[unwound]->stack.count > 1)
        unwound++;
    if (unwound >= TRIAL_THREAD_COUNT)
        findings_add(findings, FINDING_OK, NULL, "the report has the stack of every thread");
    else if (unwound)
        findings_add(findings, FINDING_WARNING, NULL, "only the crashed thread has a stack");
    else
        findings_add(findings, FINDING_FAILURE,
                     find_note(report, NOTE_DEADLINE) ? FIX_DEADLINE : "try unwind=auto",
                     "the crashed thread has no stack");
}

static void check_libc_lines(struct findings *findings, const struct stack *stack)
{
    for (size_t i = 0; i < stack->count; i++) {
        const struct site *site = stack->frames[i].site;
        if (!site->image || code_owner_of_image(site->image->path) != OWNER_LIBC)
            continue;
        if (site->call_count && site->calls->file)
            findings_add(findings, FINDING_OK, NULL, "frames in libc have files and lines");
        else
            findings_add(findings, FINDING_ADVICE,
                         "install libc6-dbg, glibc-debuginfo or musl-dbg, and keep /usr/lib/debug "
                         "in debug-dir",
                         "libc has no debug info, so its frames lack lines and some names");
        return;
    }
}

static void check_report(struct findings *findings, const struct flags *flags, int signal)
{
    CLEANUP(trial_deinit) struct trial trial;
    trial_run(&trial, flags, "", signal);
    if (!check_death(findings, &trial))
        return;
    const struct report *report = &trial.report;
    const struct note *excuse = find_note(report, NOTE_NO_BACKTRACER);
    if (excuse) {
        fail(findings, &trial, "no backtrace", excuse->text);
        return;
    }
    check_version(findings, &trial, "backtracer");
    check_notes(findings, &flags->options, report);
    check_stacks(findings, report);
    if (flags->options.symbolicate == SYMBOLICATE_FULL && !report->notes.incomplete &&
        report->thread_count)
        check_libc_lines(findings, &report->threads[0]->stack);
}

void trial_check(struct findings *findings, const struct flags *flags, uint64_t reported)
{
    int signal = reported & SIGNAL_BIT(SIGSEGV) ? SIGSEGV : __builtin_ffsll((long long)reported);
    /* With nothing to execute, the hook writes a report of its own, which gives its release. */
    CLEANUP(trial_deinit) struct trial hook_alone;
    trial_run(&hook_alone, flags, "backtracer=/,socket=", signal);
    if (!check_death(findings, &hook_alone))
        return;
    check_version(findings, &hook_alone, "hook");
    if (reported & SIGNAL_BIT(SIGABRT))
        check_blocked_abort(findings, flags);
    check_report(findings, flags, signal);
}
