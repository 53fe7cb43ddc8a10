/* inquest heap: what is on the heap of a live process or in a core, and what holds it. */
#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>

#include "backtracer/base/text/escape.h"
#include "backtracer/cli/core/post_mortem.h"
#include "backtracer/cli/display.h"
#include "backtracer/cli/dump/earlier.h"
#include "backtracer/cli/dump/inquiry.h"
#include "backtracer/cli/flags.h"
#include "backtracer/output/dot/dot.h"
#include "backtracer/output/text/text.h"
#include "backtracer/report/heap/growth.h"
#include "backtracer/report/json/report_json.h"
#include "protocol/printable.h"

enum own_flag {
    FLAG_FORMAT,
    FLAG_HOLDERS,
    FLAG_CORE,
    FLAG_EXECUTABLE,
    FLAG_ROOT,
    FLAG_SINCE,
};

enum heap_format {
    AS_TEXT,
    AS_JSON,
    AS_DOT
};

enum {
    UTF8_LENGTH_MAX = 4,
    PROGRESS_WIDTH = 60,
};

struct heap_inquiry {
    struct inquiry inquiry;
    enum heap_format format;
    struct buffer unwritten; /* of a hook's JSON */
    bool shows_progress;
    bool shows_sites;
    const struct report *earlier; /* for --since */
    bool has_failed;              /* and said why */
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

static void clear_progress(struct heap_inquiry *asked)
{
    if (asked->shows_progress)
        fputs("\r\033[K", stderr);
    asked->shows_progress = false;
}

static void show_progress(void *argument, const char *words)
{
    AUTO_BUFFER struct buffer line = {0};
    escape_for_terminal(&line, words);
    if (line.length > PROGRESS_WIDTH)
        return; /* it might wrap, and then could not be taken back */
    fprintf(stderr, "\r%s\033[K", buffer_text(&line));
    ((struct heap_inquiry *)argument)->shows_progress = true;
}

/* A record can end inside a character, so the last few bytes may have to wait for the next. */
static const char *pass_on(void *argument, const char *bytes, size_t size)
{
    struct heap_inquiry *asked = argument;
    struct buffer *text = &asked->unwritten;
    clear_progress(asked);
    buffer_append(text, bytes, size);
    size_t safe = 0;
    for (size_t length; safe < text->length && (length = printable_length(text->bytes + safe));)
        safe += length;
    display_write(buffer_text(text), safe);
    memmove(text->bytes, text->bytes + safe, text->length - safe);
    buffer_truncate(text, text->length - safe);
    return text->length < UTF8_LENGTH_MAX ? NULL : "its answer is not text";
}

static void finish_json(const struct heap_inquiry *asked, struct buffer *problem)
{
    if (strcmp(asked->unwritten.bytes, "\n") == 0)
        display_write("\n", 1);
    else
        buffer_add(problem, "its answer is not a line of text");
}

static bool hear_progress(void *asked, const char *words)
{
    if (isatty(STDERR_FILENO) && deadline_wait((struct deadline){0}, STDERR_FILENO, POLLOUT))
        show_progress(asked, words);
    return true;
}

static void take_text(void *asked, const struct buffer *text)
{
    clear_progress(asked);
    display_write(text->bytes, text->length);
}

static const char *show(struct inquiry *inquiry, struct pipeline *pipeline)
{
    struct report *report = &pipeline->report;
    struct heap_inquiry *asked = (struct heap_inquiry *)inquiry;
    if (!report->heap_summary)
        return "says nothing of the heap";
    asked->shows_sites = report->heap_summary->totals.site_count;
    clear_progress(asked);
    const char *mismatch = asked->earlier ? heap_growth_find(report, asked->earlier) : NULL;
    if (mismatch) {
        complain("cannot say what grew: %s", mismatch);
        asked->has_failed = true;
        return NULL;
    }
    struct view view = view_for(report, &inquiry->needs, inquiry->needs.format,
                                asked->format == AS_JSON ? -1 : STDOUT_FILENO);
    AUTO_BUFFER struct buffer rendered = {0};
    if (asked->format == AS_JSON) {
        view.write_heap_graph = inquiry->request.wants_graph ? graph_json_write : NULL;
        view.heap = &pipeline->heap;
        json_render(&view, &rendered);
    } else {
        (asked->format == AS_DOT ? dot_render : text_render_heap)(&view, &rendered);
    }
    display_write(rendered.bytes, rendered.length);
    return NULL;
}

/* Only JSON has the stacks. */
static struct options needs_of(const struct options *options, enum heap_format format)
{
    struct options needs = preset_resolve(options, format == AS_JSON ? FORMAT_JSON : FORMAT_TEXT,
                                          isatty(STDOUT_FILENO));
    needs.threads = THREADS_ALL;
    if (format == AS_JSON)
        return needs;
    needs.unwind = UNWIND_FAST;
    needs.limit = 2;
    needs.top = 0;
    return needs;
}

/* A hook takes no path from us, since it would open it with the process's rights. */
static void warn_of_unused_symbols(const struct options *options)
{
    if (strcmp(options->debug_dir, option_find("debug-dir")->default_value) != 0 ||
        strcmp(options->cache, "no") != 0 || options->debuginfod)
        complain("warning: the process cannot be traced, so functions are named from its own "
                 "debug-dir and cache");
}

static const char *examine(struct heap_inquiry *asked, struct post_mortem *examined)
{
    struct inquiry *inquiry = &asked->inquiry;
    struct pipeline *pipeline = &examined->pipeline;
    if (examined->core.heap_obstacle)
        return examined->core.heap_obstacle;
    pipeline->report.kind = REPORT_DUMP; /* of a crash too, only the heap is asked about */
    pipeline->needs = inquiry->needs = pipeline->options;
    inquiry->request.is_last_try = true; /* a core will be no different the next time */
    inquiry->heap.argument = inquiry;
    pipeline_ask(pipeline, &inquiry->request, inquiry->heap);
    const char *failure = post_mortem_run(examined);
    return failure ? failure : show(inquiry, pipeline);
}

static int heap_of_core(struct heap_inquiry *asked, const struct flags *flags)
{
    const char *const *given = flags->own_values;
    CLEANUP(post_mortem_deinit)
    struct post_mortem examined = {given[FLAG_CORE], given[FLAG_EXECUTABLE], given[FLAG_ROOT]};
    AUTO_BUFFER struct buffer problem = {0};
    const char *failure = post_mortem_open(&examined, &asked->inquiry.needs, &problem)
                              ? examine(asked, &examined)
                              : buffer_text(&problem);
    clear_progress(asked);
    if (failure)
        complain("cannot examine the heap in %s: %s", post_mortem_name(&examined), failure);
    return failure || asked->has_failed ? EXIT_FAILURE : EXIT_SUCCESS;
}

/* 0 for a core. */
static pid_t take_subject(const struct flags *flags, char **arguments)
{
    const char *const *given = flags->own_values;
    if (given[FLAG_CORE] && *arguments)
        flags_refuse(flags, "give a process id or --core, not both");
    if (!given[FLAG_CORE] && (given[FLAG_EXECUTABLE] || given[FLAG_ROOT]))
        flags_refuse(flags, "--executable and --root go with --core");
    return given[FLAG_CORE] ? 0 : inquiry_take_pid(flags, arguments);
}

static int heap(char **arguments)
{
    CLEANUP(flags_deinit) struct flags flags;
    flags_init(&flags, &heap_command);
    pid_t pid = take_subject(&flags, flags_take_all(&flags, arguments));
    flags_add_default_debug_dir(&flags);
    enum heap_format format = take_format(&flags);
    const char *since = flags.own_values[FLAG_SINCE];
    if (since && (format == AS_DOT || flags.own_values[FLAG_HOLDERS]))
        flags_refuse(&flags, "--since goes with text or json, and not with --holders");
    CLEANUP(earlier_deinit) struct earlier earlier = {0};
    if (since && !earlier_read(&earlier, since))
        return EXIT_FAILURE;
    bool wants_graph = format == AS_JSON && !since;
    struct heap_inquiry asked = {
        {pid,
         needs_of(&flags.options, format),
         {.is_about_heap = true,
          .holders_of = take_address(&flags),
          .wants_graph = wants_graph,
          .wants_census = wants_graph || since},
         show,
         {wants_graph ? pass_on : NULL, isatty(STDERR_FILENO) ? show_progress : NULL},
         {hear_progress, take_text}},
        format,
        .earlier = since ? &earlier.report : NULL,
    };
    if (!pid)
        return heap_of_core(&asked, &flags);
    AUTO_BUFFER struct buffer problem = {0};
    if (inquiry_run(&asked.inquiry, &problem) && asked.unwritten.bytes)
        finish_json(&asked, &problem);
    clear_progress(&asked);
    buffer_deinit(&asked.unwritten);
    if (problem.length)
        complain("cannot examine the heap of process %d: %s", pid, problem.bytes);
    else if (asked.inquiry.went_to_hook && (format == AS_JSON || asked.shows_sites))
        warn_of_unused_symbols(&flags.options);
    return problem.length || asked.has_failed ? EXIT_FAILURE : EXIT_SUCCESS;
}

const struct command heap_command = {
    .name = "heap",
    .arguments = "[--format=text|json|dot] [--holders=ADDRESS] [--since=OLD.json] [--KEY=VALUE]... "
                 "PID|--core=FILE",
    .summary = "show what is on a live process's heap, and what holds it",
    .description =
        "Shows totals by type and size, the objects that keep the most alive, and those that\n"
        "nothing reaches. --holders shows instead what keeps the object at one hex address\n"
        "alive. As json, every object and pointer is added to a dump of the stacks; dot is\n"
        "for Graphviz.\n"
        "--since shows what grew since a report that was saved as json.\n"
        "The process stops while its heap is read. It is traced if the system permits;\n"
        "otherwise it must run under the hook.\n"
        "--core reads a core file instead, with --executable and --root as for 'inquest core'.\n",
    .options =
        (const char *const[]){"deadline=2m", "max-memory", "prefix", "color", "sanitize",
                              "demangle", "debug-dir", "cache", "debuginfod", "preset", "registers",
                              "images", "limit", "top", "unwind", "symbolicate", NULL},
    .own_flags = {[FLAG_FORMAT] = "format",
                  [FLAG_HOLDERS] = "holders",
                  [FLAG_CORE] = "core",
                  [FLAG_EXECUTABLE] = "executable",
                  [FLAG_ROOT] = "root",
                  [FLAG_SINCE] = "since"},
    .run = heap,
};
