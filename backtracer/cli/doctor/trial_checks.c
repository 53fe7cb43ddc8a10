#include "backtracer/cli/doctor/trial_checks.h"

#include <string.h>
#include <sys/wait.h>

#include "backtracer/base/alloc.h"
#include "backtracer/base/json/tree.h"
#include "backtracer/cli/doctor/trial.h"
#include "protocol/version.h"

#define FIX_INSTALL "install bin/, lib/ and libexec/ from one release, built for this system"
#define FIX_PROCESSES "raise the hard limit on processes (ulimit -Hu, pids.max, TasksMax=)"
#define FIX_SECCOMP "let the seccomp filter allow the hook's clone, execve and socketpair"
#define FIX_DEADLINE "allow more time with deadline="
#define FIX_MEMORY "raise the limits on memory (ulimit -Hv, memory.max)"

/* The first row whose symptom occurs in a note's code or in a message gives the fix. */
static const struct {
    const char *symptom, *fix;
} remedies[] = {
    {"shared libraries", "install that library, in a directory that needs no LD_LIBRARY_PATH"},
    {"LD_PRELOAD", FIX_INSTALL},
    {"another version", FIX_INSTALL},
    {"not an executable", FIX_INSTALL},
    {"process limit", FIX_PROCESSES},
    {"temporarily unavailable", FIX_PROCESSES},
    {"symbols-no-worker", FIX_PROCESSES},
    {"not permitted", FIX_SECCOMP},
    {"not implemented", FIX_SECCOMP},
    {"system call", FIX_SECCOMP},
    {"SIGSYS", FIX_SECCOMP},
    {"no-proc", "mount /proc"},
    {"thread-not-stopped", "raise the limit on pending signals (ulimit -i, LimitSIGPENDING=)"},
    {"deadline", FIX_DEADLINE},
    {"memory", FIX_MEMORY},
};

static const char *remedy_for(const char *message)
{
    for (size_t i = 0; i < COUNT_OF(remedies); i++) {
        if (strstr(message, remedies[i].symptom))
            return remedies[i].fix;
    }
    return NULL;
}

static const char *text_of(struct json *object, const char *key)
{
    const char *text = json_string_of(object, key);
    return text ? text : "";
}

static struct json *element(struct json *object, const char *key, size_t index)
{
    return json_element(json_member(object, key, JSON_IS_ARRAY), index);
}

/* Adds the first line that the child or the backtracer printed, which often has the cause. */
static void fail(struct findings *findings, const struct trial *trial, const char *what,
                 const char *why)
{
    const char *output = buffer_text(&trial->output);
    AUTO_FREE char *cause = alloc_format("%s%s%.*s", why, *output ? "; it said: " : "",
                                         (int)strcspn(output, "\n"), output);
    findings_add(findings, FINDING_FAILURE, remedy_for(cause), "%s: %s", what, cause);
}

/* True if the child wrote a report and died of its own signal. */
static bool check_death(struct findings *findings, const struct trial *trial)
{
    int signal = WIFSIGNALED(trial->status) ? WTERMSIG(trial->status) : 0;
    if (trial->start_error)
        fail(findings, trial, "cannot start a test child", strerror(trial->start_error));
    else if (trial->timed_out)
        fail(findings, trial, "the test child hung", "it was still there well after the deadline");
    else if (!signal)
        fail(findings, trial, "the test child did not crash", "it exited");
    else if (signal != trial->signal)
        fail(findings, trial, "the test child died of another cause", strsignal(signal));
    else if (!trial->report)
        fail(findings, trial, "the hook did not answer", "the test child died with no report");
    else
        return true;
    return false;
}

static void check_version(struct findings *findings, const struct trial *trial, const char *role)
{
    const char *version = text_of(trial->report, "inquest");
    if (strcmp(version, INQUEST_VERSION) == 0)
        findings_add(findings, FINDING_OK, NULL, "the %s runs, and is release %s", role, version);
    else
        findings_add(findings, FINDING_WARNING, FIX_INSTALL,
                     "the %s is release %s, but this command is " INQUEST_VERSION, role, version);
}

bool trial_check_hook(struct findings *findings, const struct flags *flags, int signal)
{
    /* With nothing to execute, the hook writes a report of its own, which gives its release. */
    CLEANUP(trial_deinit) struct trial trial;
    trial_run(&trial, flags, "backtracer=/,socket=", signal);
    if (!check_death(findings, &trial))
        return false;
    check_version(findings, &trial, "hook");
    return true;
}

void trial_check_blocked_abort(struct findings *findings, const struct flags *flags)
{
    CLEANUP(trial_deinit) struct trial trial;
    trial_run(&trial, flags, "backtracer=/,socket=", SIGABRT);
    if (!trial.report && WIFSIGNALED(trial.status) && WTERMSIG(trial.status) == SIGABRT)
        findings_add(findings, FINDING_WARNING,
                     flags->options.unblock ? NULL : "take out unblock=no",
                     "an abort in a thread that blocks its signals gets no report");
    else if (check_death(findings, &trial))
        findings_add(findings, FINDING_OK, NULL,
                     "an abort in a thread that blocks its signals gets a report");
}

static struct json *find_note(struct json *report, const char *code)
{
    struct json *note;
    for (size_t i = 0; (note = element(report, "notes", i)); i++) {
        if (strcmp(text_of(note, "code"), code) == 0)
            break;
    }
    return note;
}

static void check_notes(struct findings *findings, const struct options *options,
                        struct json *report)
{
    struct json *note;
    for (size_t i = 0; (note = element(report, "notes", i)); i++) {
        const char *code = text_of(note, "code");
        bool is_by_option = options->max_memory > 0 && strstr(code, "memory");
        const char *fix = is_by_option ? "raise max-memory=, or take it out" : remedy_for(code);
        if (note == find_note(report, code))
            findings_add(findings, FINDING_WARNING, fix, "%s (%s)", text_of(note, "text"), code);
    }
}

static void check_stacks(struct findings *findings, struct json *report)
{
    size_t unwound = 0;
    while (element(element(report, "threads", unwound), "frames", 1))
        unwound++;
    if (unwound >= TRIAL_THREAD_COUNT)
        findings_add(findings, FINDING_OK, NULL, "the report has the stack of every thread");
    else if (unwound)
        findings_add(findings, FINDING_WARNING, NULL, "only the crashed thread has a stack");
    else
        findings_add(findings, FINDING_FAILURE,
                     find_note(report, "deadline") ? FIX_DEADLINE : "try unwind=auto",
                     "the crashed thread has no stack");
}

static void check_libc_lines(struct findings *findings, struct json *report)
{
    struct json *frame, *crashed = element(report, "threads", 0);
    for (size_t i = 0; (frame = element(crashed, "frames", i)); i++) {
        struct json *index = json_member(frame, "image", JSON_IS_NUMBER);
        struct json *image =
            index ? element(report, "images", (size_t)json_integer_of(frame, "image")) : NULL;
        if (!strstr(text_of(image, "path"), "/libc.so"))
            continue;
        if (*text_of(frame, "file"))
            findings_add(findings, FINDING_OK, NULL, "frames in libc have files and lines");
        else
            findings_add(
                findings, FINDING_ADVICE,
                "install libc6-dbg or glibc-debuginfo, and keep /usr/lib/debug in debug-dir",
                "libc has no debug info, so its frames lack lines and some names");
        return;
    }
}

void trial_check_report(struct findings *findings, const struct flags *flags, int signal)
{
    CLEANUP(trial_deinit) struct trial trial;
    trial_run(&trial, flags, "", signal);
    if (!check_death(findings, &trial))
        return;
    struct json *excuse = find_note(trial.report, "no-backtracer");
    if (excuse) {
        fail(findings, &trial, "no backtrace", text_of(excuse, "text"));
        return;
    }
    check_version(findings, &trial, "backtracer");
    check_notes(findings, &flags->options, trial.report);
    check_stacks(findings, trial.report);
    if (flags->options.symbolicate == SYMBOLICATE_FULL && !json_flag_of(trial.report, "incomplete"))
        check_libc_lines(findings, trial.report);
}
