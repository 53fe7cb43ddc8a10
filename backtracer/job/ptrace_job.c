#include "backtracer/job/ptrace_job.h"

#include <string.h>

#include "backtracer/target/hook/hook_options.h"
#include "protocol/option_parser.h"

enum {
    ENVIRONMENT_MAX = 128 * 1024
};

static const char *as_we_see(struct job *job, const char *paths)
{
    AUTO_BUFFER struct buffer ours = {0};
    const char *root = job->target->root ? job->target->root : "";
    char *rest = arena_string(&job->report.arena, paths);
    for (const char *path; (path = strsep(&rest, ":"));) {
        if (*path == '/')
            buffer_format(&ours, "%s%s%s", ours.length ? ":" : "", root, path);
    }
    return arena_string(&job->report.arena, buffer_text(&ours));
}

static void add_debug_directories(struct job *job, const char *theirs)
{
    const char *ours = job->options.debug_dir;
    theirs = as_we_see(job, theirs);
    size_t length = strlen(theirs);
    /* Ours end with the default, which is most often all that it has. */
    bool are_known = length <= strlen(ours) && strcmp(ours + strlen(ours) - length, theirs) == 0;
    if (!are_known)
        job->options.debug_dir = arena_format(&job->report.arena, "%s:%s", theirs, ours);
}

/* Of the hook's options, those that say where symbols are and what must be hidden. */
static void adopt_options(void *argument)
{
    struct ptrace_job *work = argument;
    struct job *job = &work->job;
    struct options theirs;
    options_init(&theirs);
    if (job->target->context.hook_code)
        hook_options_read(&theirs, job->target, &job->report);
    add_debug_directories(job, theirs.debug_dir);
    if (strcmp(job->options.cache, "no") == 0 && *theirs.cache == '/')
        job->options.cache = arena_format(&job->report.arena, "%s%s",
                                          job->target->root ? job->target->root : "", theirs.cache);
    work->wants_sanitizing = theirs.sanitize;
    job->options.sanitize |= theirs.sanitize;
}

/* It is the process's user whom a report must not give away. */
static void adopt_user(void *argument)
{
    struct job *job = argument;
    AUTO_BUFFER struct buffer block = {0};
    target_read_proc(job->target, "environ", &block, ENVIRONMENT_MAX);
    for (size_t at = 0, length; at < block.length; at += length + 1) {
        char *value = block.bytes + at;
        length = strlen(value);
        const char *name = strsep(&value, "=");
        if (value && (strcmp(name, "HOME") == 0 || strcmp(name, "USER") == 0))
            setenv(name, value, true);
    }
}

enum trace_outcome ptrace_job_begin(struct ptrace_job *work, pid_t pid, const char *selector,
                                    const struct options *needs, struct deadline deadline,
                                    struct buffer *problem)
{
    struct job *job = &work->job;
    *work = (struct ptrace_job){0};
    enum trace_outcome outcome = ptrace_target_init(&work->traced, pid, deadline, problem);
    if (outcome != TRACE_BEGUN)
        return outcome;
    job_init(job, &work->traced.target);
    job->options = *needs;
    notes_attempt(&job->report.notes, "reading the options", adopt_options, work);
    job->needs = job->options;
    job->capture.selector = selector;
    job_set_limits(job);
    job->deadline = deadline;
    job_capture(job);
    job_describe_registers(job);
    return outcome;
}

void ptrace_job_finish(struct ptrace_job *work)
{
    struct job *job = &work->job;
    ptrace_target_resume(&work->traced);
    job_start_symbols(job);
    job_await_symbols(job);
    /* Not before the symbols: HOME is also where debuginfod writes. */
    if (work->wants_sanitizing)
        notes_attempt(&job->report.notes, "reading the environment", adopt_user, job);
    job->report.elapsed_ms = (monotonic_ns() - job->target->context.monotonic_ns) / NS_PER_MS;
}

void ptrace_job_deinit(struct ptrace_job *work)
{
    ptrace_target_deinit(&work->traced);
    job_deinit(&work->job);
}
