/* inquest heap: what is on the heap of a live process, and what holds it. */
#include <errno.h>
#include <inttypes.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>

#include "backtracer/base/json/tree.h"
#include "backtracer/base/text/escape.h"
#include "backtracer/cli/display.h"
#include "backtracer/cli/dump/inquiry.h"
#include "backtracer/cli/flags.h"
#include "backtracer/job/heap_job.h"
#include "backtracer/output/dot/dot.h"
#include "backtracer/output/text/text.h"
#include "backtracer/report/json/report_json.h"
#include "backtracer/report/preset.h"
#include "protocol/printable.h"

enum own_flag {
    FLAG_FORMAT,
    FLAG_HOLDERS
};

enum heap_format {
    AS_TEXT,
    AS_JSON,
    AS_DOT
};

enum {
    UTF8_LENGTH_MAX = 4,
    PROGRESS_WIDTH = 60,
    RETRY_PAUSE_MS = 10, /* for a thread to get out of malloc */
};

struct answer {
    const struct inquiry *inquiry;
    struct buffer text; /* what has not been passed on */
    bool shows_progress;
};

/* Whether `given` is `word`, in any case and with any space around it. */
static bool is_word(const char *given, const char *word)
{
    given += strspn(given, " \t");
    size_t length = strlen(word);
    return strncasecmp(given, word, length) == 0 &&
           !given[length + strspn(given + length, " \t\r\n")];
}

static enum heap_format take_format(const struct flags *flags)
{
    static const char *const names[] = {[AS_TEXT] = "text", [AS_JSON] = "json", [AS_DOT] = "dot"};
    const char *given = flags->own_values[FLAG_FORMAT];
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        if (!given || is_word(given, names[i]))
            return (enum heap_format)i;
    }
    flags_refuse(flags, "'%s' is not a format; choose text, json or dot", given);
}

static uint64_t take_address(const struct flags *flags)
{
    const char *given = flags->own_values[FLAG_HOLDERS];
    if (!given)
        return 0;
    char *end;
    errno = 0;
    uint64_t address = strtoull(given, &end, 16);
    if (!address || errno || strchr(given, '-') || !is_word(end, ""))
        flags_refuse(flags, "'%s' is not the address of an object, in hex", given);
    return address;
}

static void clear_progress(struct answer *answer)
{
    if (answer->shows_progress)
        fputs("\r\033[K", stderr);
    answer->shows_progress = false;
}

static void show_progress(void *argument, const char *words)
{
    AUTO_BUFFER struct buffer line = {0};
    escape_for_terminal(&line, words);
    if (line.length > PROGRESS_WIDTH)
        return; /* it might wrap, and then could not be taken back */
    fprintf(stderr, "\r%s\033[K", buffer_text(&line));
    ((struct answer *)argument)->shows_progress = true;
}

static const char *collect(void *argument, const char *bytes, size_t size)
{
    struct answer *answer = argument;
    return inquiry_collect(answer->inquiry, &answer->text, bytes, size);
}

/* A record can end inside a character, so the last few bytes may have to wait for the next. */
static const char *pass_on(void *argument, const char *bytes, size_t size)
{
    struct answer *answer = argument;
    struct buffer *text = &answer->text;
    clear_progress(answer);
    buffer_append(text, bytes, size);
    size_t safe = 0;
    for (size_t length; safe < text->length && (length = printable_length(text->bytes + safe));)
        safe += length;
    display_write(buffer_text(text), safe);
    memmove(text->bytes, text->bytes + safe, text->length - safe);
    buffer_truncate(text, text->length - safe);
    return text->length < UTF8_LENGTH_MAX ? NULL : "its answer is not text";
}

static bool finish_json(const struct answer *answer, struct buffer *problem)
{
    bool is_whole = strcmp(buffer_text(&answer->text), "\n") == 0;
    if (is_whole)
        display_write("\n", 1);
    else
        buffer_add(problem, "its answer is not a line of text");
    return is_whole;
}

static void display_summary(const struct report *report, enum heap_format format,
                            const struct options *options)
{
    struct view view = view_for(report, options, FORMAT_TEXT, STDOUT_FILENO);
    AUTO_BUFFER struct buffer rendered = {0};
    (format == AS_DOT ? dot_render : text_render_heap)(&view, &rendered);
    display_write(rendered.bytes, rendered.length);
}

static bool show_summary(const struct answer *answer, enum heap_format format,
                         const struct options *options, struct buffer *problem)
{
    AUTO_JSON struct json *tree = NULL;
    CLEANUP(report_deinit) struct report report = {0};
    const char *damage = json_parse(buffer_text(&answer->text), &tree);
    if (!damage)
        damage = report_read(&report, tree);
    if (damage || !report.heap_summary) {
        buffer_format(problem, "its answer %s", damage ? damage : "says nothing of the heap");
        return false;
    }
    display_summary(&report, format, options);
    return true;
}

static struct options needs_of(const struct flags *flags)
{
    struct options needs = preset_resolve(&flags->options, FORMAT_JSON, false);
    needs.threads = THREADS_ALL;
    if (take_format(flags) != AS_JSON) {
        needs.symbolicate = SYMBOLICATE_OFF;
        needs.limit = 2;
    }
    return needs;
}

static const char *keyword(const char *key, int64_t value)
{
    return option_find(key)->keywords[value];
}

/* Only JSON has the stacks, and it is rendered over there. */
static void write_options(struct wire_dump_request *request, const struct flags *flags)
{
    struct options needs = needs_of(flags);
    bool has_stacks = take_format(flags) == AS_JSON;
    char limit[24] = "none";
    if (needs.limit != OPTION_UNLIMITED)
        snprintf(limit, sizeof limit, "%" PRId64, needs.limit);
    snprintf(request->options, sizeof request->options,
             "registers=%s,images=%s,unwind=%s,symbolicate=%s,demangle=%s,limit=%s,top=%" PRId64
             "%s",
             keyword("registers", needs.registers), keyword("images", needs.images),
             keyword("unwind", has_stacks ? needs.unwind : UNWIND_FAST),
             keyword("symbolicate", needs.symbolicate), keyword("demangle", needs.demangle), limit,
             has_stacks ? needs.top : 0, has_stacks && needs.sanitize ? ",sanitize=yes" : "");
}

/* A hook takes no path from us, since it would open it with the process's rights. */
static void warn_of_unused_symbols(const struct options *options)
{
    if (strcmp(options->debug_dir, option_find("debug-dir")->default_value) != 0 ||
        strcmp(options->cache, "no") != 0 || options->debuginfod)
        complain("warning: the process cannot be traced, so names come from its own debug-dir and "
                 "cache");
}

static bool ask_hook(struct inquiry *inquiry, const struct flags *flags, struct buffer *problem)
{
    const struct options *options = &flags->options;
    enum heap_format format = take_format(flags);
    struct answer answer = {inquiry};
    inquiry->request = (struct wire_dump_request){
        .kind = WIRE_KIND_HEAP,
        .holders_of = take_address(flags),
        .heap_flags = format == AS_JSON ? HEAP_WITH_GRAPH : 0,
    };
    inquiry->receive = format == AS_JSON ? pass_on : collect;
    inquiry->argument = &answer;
    inquiry->show_progress = isatty(STDERR_FILENO) ? show_progress : NULL;
    write_options(&inquiry->request, flags);

    bool is_answered = inquiry_ask_hook(inquiry, problem);
    clear_progress(&answer);
    bool was_shown =
        is_answered && (format == AS_JSON ? finish_json(&answer, problem)
                                          : show_summary(&answer, format, options, problem));
    buffer_deinit(&answer.text);
    if (was_shown)
        warn_of_unused_symbols(options);
    return was_shown;
}

static bool hear_progress(void *answer, const char *words)
{
    if (isatty(STDERR_FILENO) && deadline_wait((struct deadline){0}, STDERR_FILENO, POLLOUT))
        show_progress(answer, words);
    return true;
}

static void take_text(void *answer, const struct buffer *text)
{
    clear_progress(answer);
    display_write(text->bytes, text->length);
}

static void display_graph(struct heap_job *work)
{
    struct view view = view_for(&work->job->report, &work->job->options, FORMAT_JSON, -1);
    AUTO_BUFFER struct buffer rendered = {0};
    heap_job_add_graph(work, &view, &rendered);
    json_render(&view, &rendered);
    display_write(rendered.bytes, rendered.length);
}

/* Returns false, with no problem, if it is better to read the heap again. */
static bool read_traced(struct ptrace_job *work, const struct flags *flags, bool is_last_try,
                        struct buffer *problem)
{
    struct answer answer = {0};
    struct heap_listener listener = {hear_progress, take_text, &answer};
    CLEANUP(heap_job_deinit) struct heap_job heap_work;
    heap_job_init(&heap_work, &work->job, take_address(flags), &listener);
    heap_job_read(&heap_work);
    ptrace_target_resume(&work->traced);
    const char *why = "";
    if (is_last_try || !heap_work.heap.looks_damaged)
        why = heap_job_analyse(&heap_work);
    clear_progress(&answer);
    if (why) {
        buffer_add(problem, why);
        return false;
    }
    ptrace_job_finish(work);
    struct options shown = flags->options;
    shown.sanitize = work->job.options.sanitize;
    if (take_format(flags) == AS_JSON)
        display_graph(&heap_work);
    else
        display_summary(&work->job.report, take_format(flags), &shown);
    return true;
}

static bool examine(pid_t pid, const struct flags *flags, struct buffer *problem)
{
    struct options needs = needs_of(flags);
    take_address(flags); /* a bad one must not cost the process a stop */
    CLEANUP(inquiry_deinit) struct inquiry inquiry;
    inquiry_init(&inquiry, pid, &needs);
    for (int try = 1; !problem->length; try++) {
        CLEANUP(ptrace_job_deinit) struct ptrace_job work = {0};
        enum trace_outcome outcome = inquiry_trace(&inquiry, &work, NULL, &needs, problem);
        if (outcome == TRACE_IMPOSSIBLE)
            return ask_hook(&inquiry, flags, problem);
        if (outcome == TRACE_BEGUN && read_traced(&work, flags, try == HEAP_TRIES_MAX, problem))
            return true;
        poll(NULL, 0, problem->length ? 0 : RETRY_PAUSE_MS);
    }
    return false;
}

static int heap(char **arguments)
{
    CLEANUP(flags_deinit) struct flags flags;
    flags_init(&flags, &heap_command);
    pid_t pid = inquiry_take_pid(&flags, flags_take_all(&flags, arguments));
    flags_add_default_debug_dir(&flags);
    AUTO_BUFFER struct buffer problem = {0};
    if (examine(pid, &flags, &problem))
        return EXIT_SUCCESS;
    complain("cannot examine the heap of process %d: %s", pid, buffer_text(&problem));
    return EXIT_FAILURE;
}

const struct command heap_command = {
    .name = "heap",
    .arguments = "[--format=text|json|dot] [--holders=ADDRESS] [--KEY=VALUE]... PID",
    .summary = "show what is on a live process's heap, and what holds it",
    .description =
        "Shows totals by type and size, the objects that keep the most alive, and those that\n"
        "nothing reaches. --holders shows instead what keeps the object at one hex address\n"
        "alive. As json, every object and pointer is added to a dump of the stacks; dot is\n"
        "for Graphviz.\n"
        "The process stops while its heap is read. It is traced if the system permits;\n"
        "otherwise it must run under the hook.\n",
    .options =
        (const char *const[]){"deadline=2m", "max-memory", "prefix", "color", "sanitize",
                              "demangle", "debug-dir", "cache", "debuginfod", "preset", "registers",
                              "images", "limit", "top", "unwind", "symbolicate", NULL},
    .own_flags = {[FLAG_FORMAT] = "format", [FLAG_HOLDERS] = "holders"},
    .run = heap,
};
