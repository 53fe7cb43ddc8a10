/*
 * A dump that `inquest dump` asked for. The requester chooses how much it sees of the stacks, and
 * nothing else: no memory contents, no variables unless the process allows them, and no path for us
 * to open with the process's rights.
 */
#include "backtracer/reporter.h"

#include <string.h>

#include "backtracer/base/guard.h"
#include "backtracer/report/json/report_json.h"
#include "backtracer/symbols/layouts/layouts.h"
#include "backtracer/target/request/answer.h"
#include "protocol/option_parser.h"

static const char *const requesters_options[] = {
    "threads", "registers",   "images",   "limit",   "top",
    "unwind",  "symbolicate", "demangle", "scripts",
};

static void obey_requester(struct options *options, char *text, struct notes *notes)
{
    struct options asked = {.variables = VARIABLES_NO};
    for (size_t i = 0; i < COUNT_OF(requesters_options); i++) {
        const struct option_spec *spec = option_find(requesters_options[i]);
        options_apply(options, &(struct option_item){spec->key, spec->default_value, spec});
    }
    for (struct option_item item; option_next_item(&text, &item);) {
        for (size_t i = 0; item.spec && i < COUNT_OF(requesters_options); i++) {
            if (strcmp(item.spec->key, requesters_options[i]) == 0)
                options_apply(options, &item);
        }
        /* It may have more hidden than the process would hide, but not less. */
        if (item.spec == option_find("sanitize") && !options->sanitize)
            options_apply(options, &item);
        if (item.spec == option_find("variables"))
            options_apply(&asked, &item);
    }
    if (asked.variables > options->variables)
        notes_add(notes, NOTE_WITHHELD, "the process has variables=%s, so its %s are not shown",
                  option_find("variables")->keywords[options->variables],
                  options->variables == VARIABLES_NO ? "variables" : "locals");
    options->variables = MIN(options->variables, asked.variables);
    options->format = FORMAT_JSON;
    options->preset = PRESET_FULL;
    options->memory = false;
}

static void render(void *argument)
{
    struct delivery *delivery = argument;
    delivery->report->elapsed_ms = (monotonic_ns() - delivery->started_ns) / NS_PER_MS;
    json_render(&delivery->view, &delivery->rendered);
}

/* A requester that has gone has made the hook let go of the process. */
static bool send_progress(void *argument, const char *words)
{
    const struct hook_target *hook = argument;
    answer_send(hook, ANSWER_PROGRESS, words);
    return !hook->lost;
}

static void send_piece(void *hook, const struct buffer *text)
{
    if (!answer_send(hook, ANSWER_DATA, text->bytes))
        _exit(EXIT_FAILURE);
}

static bool ask_layouts(void *hook, const struct buffer *query, struct buffer *reply)
{
    return answer_ask_requester(hook, query, reply, LAYOUT_STREAM_MAX);
}

bool reporter_answer(struct reporter *reporter)
{
    struct hook_target *hook = reporter->hook;
    struct pipeline *pipeline = &reporter->pipeline;
    struct delivery *delivery = &reporter->delivery;
    struct dump_request request;
    if (!answer_read_request(hook, &request))
        return false;
    obey_requester(&pipeline->options, request.options, &pipeline->report.notes);
    reporter_prepare(reporter);
    pipeline_ask(pipeline, &request,
                 (struct heap_listener){send_progress, send_piece, hook,
                                        request.offers_layouts ? ask_layouts : NULL});

    const char *problem = pipeline_run(pipeline);
    if (pipeline->heap.is_better_read_again)
        return answer_send(hook, ANSWER_AGAIN, "");
    if (!problem && !request.is_about_heap && !pipeline->report.thread_count)
        problem = "it has no such thread";
    delivery->view.write_heap_graph = request.wants_graph ? graph_json_write : NULL;
    delivery->view.heap = &pipeline->heap;
    if (!problem &&
        !notes_attempt(&pipeline->report.notes, "rendering the report", render, delivery))
        problem = guard_last_failure() == GUARD_OUT_OF_MEMORY
                      ? "there is too little memory to spare for its report; ask for less"
                      : "its backtracer could not render the report";
    if (problem)
        return answer_send(hook, ANSWER_ERROR, problem);
    return answer_send(hook, ANSWER_DATA, delivery->rendered.bytes) &&
           answer_send(hook, ANSWER_END, "");
}
