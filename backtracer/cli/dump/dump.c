/* inquest dump: the stacks of a live process, by ptrace or else from its hook. */
#include <bsd/stdlib.h>
#include <bsd/string.h>
#include <inttypes.h>
#include <stdio.h>

#include "backtracer/base/json/tree.h"
#include "backtracer/cli/display.h"
#include "backtracer/cli/dump/inquiry.h"
#include "backtracer/cli/flags.h"
#include "backtracer/report/json/report_json.h"
#include "backtracer/report/preset.h"
#include "backtracer/target/proc/tasks.h"

/* What must be collected for the output that we will render. */
static struct options needs_of(const struct options *options)
{
    struct options needs = preset_resolve(options, options->format, isatty(STDOUT_FILENO));
    needs.threads = THREADS_ALL;
    return needs;
}

static const char *keyword(const char *key, int64_t value)
{
    return option_find(key)->keywords[value];
}

static void write_options(struct wire_dump_request *request, const struct options *needs)
{
    char limit[24] = "none";
    if (needs->limit != OPTION_UNLIMITED)
        snprintf(limit, sizeof limit, "%" PRId64, needs->limit);
    snprintf(request->options, sizeof request->options,
             "registers=%s,images=%s,unwind=%s,symbolicate=%s,demangle=%s,limit=%s,top=%" PRId64,
             keyword("registers", needs->registers), keyword("images", needs->images),
             keyword("unwind", needs->unwind), keyword("symbolicate", needs->symbolicate),
             keyword("demangle", needs->demangle), limit, needs->top);
}

/* A report numbers threads as their process does, which in a container is not as we do. */
static const char *selector_for(struct flags *flags, pid_t pid)
{
    const char *given = flags->own_values[0];
    struct task task;
    if (given && task_read(&task, pid, (pid_t)strtonum(given, 1, INT32_MAX, NULL)))
        return arena_format(&flags->arena, "%d", task.inner_tid);
    return given;
}

struct answer {
    const struct inquiry *inquiry;
    struct buffer text;
};

static const char *collect(void *argument, const char *bytes, size_t size)
{
    struct answer *answer = argument;
    return inquiry_collect(answer->inquiry, &answer->text, bytes, size);
}

static bool show_answer(const char *answer, const struct options *options, struct buffer *problem)
{
    struct json *tree = NULL;
    struct report report = {0};
    const char *damage = json_parse(answer, &tree);
    if (!damage)
        damage = report_read(&report, tree);
    if (damage) {
        buffer_format(problem, "its answer %s", damage);
    } else {
        display_add_symbols(&report, options);
        display_report(&report, options, false);
    }
    report_deinit(&report);
    json_tree_free(tree);
    return !damage;
}

static bool show_traced(struct ptrace_job *work, const struct options *options,
                        struct buffer *problem)
{
    ptrace_job_finish(work);
    if (!work->job.report.thread_count) {
        buffer_add(problem, work->job.capture.selector ? "it has no such thread"
                                                       : "it ended while it was being read");
        return false;
    }
    struct options shown = *options;
    shown.sanitize = work->job.options.sanitize;
    display_report(&work->job.report, &shown, false);
    return true;
}

static bool dump_process(pid_t pid, const char *selector, const struct options *options,
                         struct buffer *problem)
{
    CLEANUP(inquiry_deinit) struct inquiry inquiry;
    inquiry_init(&inquiry, pid, options);
    struct options needs = needs_of(options);
    CLEANUP(ptrace_job_deinit) struct ptrace_job work = {0};
    enum trace_outcome outcome = inquiry_trace(&inquiry, &work, selector, &needs, problem);
    if (outcome != TRACE_IMPOSSIBLE)
        return outcome == TRACE_BEGUN && show_traced(&work, options, problem);

    struct answer answer = {&inquiry};
    inquiry.request.kind = WIRE_KIND_DUMP;
    inquiry.receive = collect;
    inquiry.argument = &answer;
    strlcpy(inquiry.request.thread, selector ? selector : "", sizeof inquiry.request.thread);
    write_options(&inquiry.request, &needs);
    bool was_shown = inquiry_ask_hook(&inquiry, problem) &&
                     show_answer(buffer_text(&answer.text), options, problem);
    buffer_deinit(&answer.text);
    return was_shown;
}

static int dump(char **arguments)
{
    CLEANUP(flags_deinit) struct flags flags;
    flags_init(&flags, &dump_command);
    pid_t pid = inquiry_take_pid(&flags, flags_take_all(&flags, arguments));
    flags_add_default_debug_dir(&flags);

    AUTO_BUFFER struct buffer problem = {0};
    if (dump_process(pid, selector_for(&flags, pid), &flags.options, &problem))
        return EXIT_SUCCESS;
    complain("cannot dump process %d: %s", pid, buffer_text(&problem));
    return EXIT_FAILURE;
}

const struct command dump_command = {
    .name = "dump",
    .arguments = "[--KEY=VALUE]... [--thread=TID|NAME|main] PID",
    .summary = "show the stacks of a live process",
    .description =
        "Shows every thread's stack, or those that --thread picks, and who waits for whose\n"
        "mutex. The process stops only while its stacks are read. It is traced if the system\n"
        "permits; otherwise it must run under the hook.\n",
    .options =
        (const char *const[]){"deadline", "max-memory", "format", "prefix", "preset", "registers",
                              "images", "source", "color", "sanitize", "limit", "top", "unwind",
                              "symbolicate", "demangle", "debug-dir", "debuginfod", "cache", NULL},
    .own_flags = {"thread"},
    .run = dump,
};
