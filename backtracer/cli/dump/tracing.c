#include "backtracer/cli/dump/tracing.h"

#include <string.h>

#include "backtracer/target/environment.h"
#include "backtracer/target/hook_data.h"

static const char *as_we_see(struct pipeline *pipeline, const char *paths)
{
    AUTO_BUFFER struct buffer ours = {0};
    const char *root = pipeline->target->root ? pipeline->target->root : "";
    char *rest = arena_string(&pipeline->report.arena, paths);
    for (const char *path; (path = strsep(&rest, ":"));) {
        if (*path == '/')
            buffer_format(&ours, "%s%s%s", ours.length ? ":" : "", root, path);
    }
    return arena_string(&pipeline->report.arena, buffer_text(&ours));
}

static void add_debug_directories(struct pipeline *pipeline, const char *theirs)
{
    const char *ours = pipeline->options.debug_dir;
    theirs = as_we_see(pipeline, theirs);
    size_t length = strlen(theirs);
    /* Ours end with the default, which is most often all that it has. */
    bool are_known = length <= strlen(ours) && strcmp(ours + strlen(ours) - length, theirs) == 0;
    if (!are_known)
        pipeline->options.debug_dir = arena_format(&pipeline->report.arena, "%s:%s", theirs, ours);
}

/* Of the hook's options, those that say whose it is, where symbols are and what must be hidden. */
static void adopt_options(void *argument)
{
    struct pipeline *pipeline = argument;
    struct options theirs;
    options_init(&theirs);
    if (pipeline->target->hook.code)
        hook_data_read_options(&theirs, pipeline->target, &pipeline->report.arena,
                               &pipeline->report.notes);
    add_debug_directories(pipeline, theirs.debug_dir);
    if (strcmp(pipeline->options.cache, "no") == 0 && *theirs.cache == '/')
        pipeline->options.cache =
            arena_format(&pipeline->report.arena, "%s%s",
                         pipeline->target->root ? pipeline->target->root : "", theirs.cache);
    pipeline->options.sanitize = theirs.sanitize;
    pipeline->options.service = theirs.service;
    pipeline->options.release = theirs.release;
    pipeline->options.environment = theirs.environment;
}

/* It is the process's user whom a report must not give away. */
static void adopt_user(void *target)
{
    environment_adopt(target, (const char *const[]){"HOME", "USER", NULL});
}

static void resume(void *traced)
{
    ptrace_target_resume(traced);
}

bool tracing_report(struct inquiry *inquiry, struct ptrace_target *traced, struct buffer *problem)
{
    CLEANUP(pipeline_deinit) struct pipeline pipeline;
    struct report *report = &pipeline.report;
    pipeline_init(&pipeline, &traced->target);
    pipeline.options = inquiry->needs;
    notes_attempt(&report->notes, "reading the options", adopt_options, &pipeline);
    pipeline.needs = pipeline.options;
    pipeline.deadline = inquiry->deadline;
    pipeline.release = resume;
    pipeline.owner = traced;
    inquiry->heap.argument = inquiry;
    pipeline_ask(&pipeline, &inquiry->request, inquiry->heap);

    const char *failure = pipeline_run(&pipeline);
    ptrace_target_resume(traced);
    if (pipeline.heap.is_better_read_again)
        return false;
    /* Not before the symbols: HOME is also where debuginfod writes. */
    if (pipeline.options.sanitize)
        notes_attempt(&report->notes, "reading the environment", adopt_user, &traced->target);
    inquiry->needs.sanitize |= pipeline.options.sanitize;
    report->elapsed_ms = (monotonic_ns() - traced->target.event.monotonic_ns) / NS_PER_MS;
    if (failure || (failure = inquiry->show(inquiry, &pipeline)))
        buffer_add(problem, failure);
    return true;
}
