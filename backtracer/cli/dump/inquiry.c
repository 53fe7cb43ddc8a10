#include "backtracer/cli/dump/inquiry.h"

#include <inttypes.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>

#include "backtracer/cli/dump/tracing.h"
#include "backtracer/input/report_finder.h"
#include "backtracer/report/json/report_json.h"
#include "backtracer/symbols/layouts/layout_worker.h"
#include "backtracer/target/request/presence.h"

enum {
    MEMORY_NEEDED_MIN = 512 * 1024,
    PARSED_SIZE_FACTOR = 20, /* from JSON to its tree, the report and what is rendered of it */
    LAYOUTS_PERCENT = 50,    /* of the time that is left */
    RETRY_PAUSE_MS = 10,     /* for a thread to get out of malloc */
};

static const char *keyword(const char *key, int64_t value)
{
    return option_find(key)->keywords[value];
}

static void write_options(struct inquiry *inquiry)
{
    const struct options *needs = &inquiry->needs;
    char limit[24] = "none";
    if (needs->limit != OPTION_UNLIMITED)
        snprintf(limit, sizeof limit, "%" PRId64, needs->limit);
    /* What we render ourselves is sanitized here, once its paths have led to symbols. */
    snprintf(inquiry->request.options, sizeof inquiry->request.options,
             "registers=%s,images=%s,unwind=%s,symbolicate=%s,demangle=%s,limit=%s,top=%" PRId64
             ",variables=%s%s%s",
             keyword("registers", needs->registers), keyword("images", needs->images),
             keyword("unwind", needs->unwind), keyword("symbolicate", needs->symbolicate),
             keyword("demangle", needs->demangle), limit, needs->top,
             keyword("variables", needs->variables), needs->scripts ? "" : ",scripts=no",
             inquiry->answer.receive && needs->sanitize ? ",sanitize=yes" : "");
}

static const char *collect(void *argument, const char *bytes, size_t size)
{
    struct inquiry *inquiry = argument;
    size_t total = inquiry->collected.length + size;
    if (total > REPORT_TEXT_MAX)
        return "its answer is too large";
    if (total * PARSED_SIZE_FACTOR > memory_budget_left(inquiry->memory, 0))
        return "there is too little memory to spare for its answer; ask for less, or run this "
               "command outside its cgroup";
    buffer_append(&inquiry->collected, bytes, size);
    return NULL;
}

static void show_answer(struct inquiry *inquiry, struct buffer *problem)
{
    AUTO_JSON struct json *tree = NULL;
    CLEANUP(pipeline_deinit) struct pipeline pipeline;
    pipeline_init(&pipeline, NULL);
    const char *damage = json_parse(buffer_text(&inquiry->collected), &tree);
    if (damage || (damage = report_read(&pipeline.report, tree)) ||
        (damage = inquiry->show(inquiry, &pipeline)))
        buffer_format(problem, "its answer %s", damage);
}

/* The process names builds, and never a path: only our own debug directories and cache are read. */
static void answer_query(void *argument, const struct buffer *bytes, struct buffer *reply)
{
    struct inquiry *inquiry = argument;
    CLEANUP(layout_query_deinit) struct layout_query query = {0};
    struct symbol_settings settings =
        symbol_settings_for(&inquiry->needs, deadline_share(inquiry->deadline, LAYOUTS_PERCENT));
    settings.memory_budget = memory_budget_left(inquiry->memory, 0);
    if (layout_query_read(&query, reader_over(bytes->bytes, bytes->length)))
        layout_worker_run(&query, &settings, reply);
}

static void ask_hook(struct inquiry *inquiry, const char *obstacle, struct buffer *problem)
{
    inquiry->went_to_hook = true;
    write_options(inquiry);
    struct answer_listener listener = {inquiry->answer.receive ? inquiry->answer.receive : collect,
                                       inquiry->answer.show_progress, inquiry, answer_query};
    inquiry->request.offers_layouts = inquiry->request.is_about_heap;
    enum request_outcome outcome =
        request_ask(inquiry->pid, &inquiry->request, &listener, inquiry->deadline, problem);
    if (outcome == REQUEST_UNHEARD)
        buffer_format(problem, "; it cannot be traced: %s", obstacle);
    if (outcome == REQUEST_ANSWERED)
        buffer_truncate(problem, 0);
    if (outcome == REQUEST_ANSWERED && !inquiry->answer.receive)
        show_answer(inquiry, problem);
    buffer_deinit(&inquiry->collected);
}

/* False if it is better to read the heap again. */
static bool try_once(struct inquiry *inquiry, struct buffer *problem)
{
    if (memory_budget_left(inquiry->memory, 0) < MEMORY_NEEDED_MIN) {
        buffer_add(problem, inquiry->needs.max_memory == OPTION_AUTO
                                ? "there is too little memory to spare in this cgroup; run this "
                                  "command outside it, or raise its limit"
                                : "max-memory leaves too little memory to work with");
        return true;
    }
    if (presence_rules_out_dump(inquiry->pid, problem))
        return true;
    CLEANUP(ptrace_target_deinit) struct ptrace_target traced;
    if (inquiry->is_traced_already) {
        if (ptrace_target_init_running(&traced, inquiry->pid) && !traced.target.hook.code)
            return tracing_report(inquiry, &traced, problem);
        ask_hook(inquiry, "another process traces it already", problem);
        return true;
    }
    AUTO_BUFFER struct buffer obstacle = {0};
    enum trace_outcome outcome =
        ptrace_target_init(&traced, inquiry->pid, inquiry->deadline, &obstacle);
    if (outcome == TRACE_BEGUN)
        return tracing_report(inquiry, &traced, problem);
    if (outcome == TRACE_REFUSED)
        buffer_add(problem, PRESENCE_TURNED_OFF);
    else
        ask_hook(inquiry, buffer_text(&obstacle), problem);
    return true;
}

bool inquiry_run(struct inquiry *inquiry, struct buffer *problem)
{
    inquiry->deadline = deadline_after(monotonic_ns(), inquiry->needs.deadline_ms);
    inquiry->memory = memory_budget_for(inquiry->needs.max_memory);
    memory_budget_enforce(inquiry->memory);
    for (int tries = 1; !try_once(inquiry, problem); poll(NULL, 0, RETRY_PAUSE_MS))
        inquiry->request.is_last_try = ++tries == HEAP_TRIES_MAX;
    return !problem->length;
}

pid_t inquiry_parse_pid(const struct flags *flags, const char *argument)
{
    char *end;
    long pid = strtol(argument, &end, 10);
    if (pid < 1 || pid > INT32_MAX || end[strspn(end, " \t\r\n")])
        flags_refuse(flags, "'%s' is not a process id", argument);
    return (pid_t)pid;
}

pid_t inquiry_take_pid(const struct flags *flags, char **arguments)
{
    if (!arguments[0])
        flags_refuse(flags, "no process id");
    if (arguments[1])
        flags_refuse(flags, "unexpected argument '%s'; give one process id", arguments[1]);
    return inquiry_parse_pid(flags, arguments[0]);
}
