/* inquest heap: what is on the heap of a live process, and what holds it. */
#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "backtracer/cli/display.h"
#include "backtracer/cli/flags.h"
#include "backtracer/cli/inquiry.h"
#include "backtracer/input/json_tree.h"
#include "backtracer/input/report_finder.h"
#include "backtracer/input/report_reader.h"
#include "backtracer/render/dot.h"
#include "backtracer/render/escape.h"
#include "backtracer/render/text.h"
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
    PROGRESS_WIDTH = 60
};

struct answer {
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
    buffer_append(&answer->text, bytes, size);
    return answer->text.length > REPORT_TEXT_MAX ? "its answer is too large" : NULL;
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

static bool show_summary(const struct answer *answer, enum heap_format format,
                         const struct options *options, struct buffer *problem)
{
    AUTO_JSON yajl_val tree = json_tree_parse(buffer_text(&answer->text));
    CLEANUP(report_deinit) struct report report = {0};
    const char *damage = tree ? report_read(&report, tree) : "is not JSON";
    if (damage || !report.heap_summary) {
        buffer_format(problem, "its answer %s", damage ? damage : "says nothing of the heap");
        return false;
    }
    struct view view = view_for(&report, options, FORMAT_TEXT, STDOUT_FILENO);
    AUTO_BUFFER struct buffer rendered = {0};
    (format == AS_DOT ? dot_render : text_render_heap)(&view, &rendered);
    display_write(rendered.bytes, rendered.length);
    return true;
}

static bool examine(pid_t pid, const struct flags *flags, struct buffer *problem)
{
    const struct options *options = &flags->options;
    enum heap_format format = take_format(flags);
    struct answer answer = {0};
    struct inquiry inquiry = {
        .pid = pid,
        .deadline_ms = options->deadline_ms,
        .request = {.kind = WIRE_KIND_HEAP,
                    .holders_of = take_address(flags),
                    .heap_flags = format == AS_JSON ? HEAP_WITH_GRAPH : 0},
        .receive = format == AS_JSON ? pass_on : collect,
        .argument = &answer,
        .show_progress = isatty(STDERR_FILENO) ? show_progress : NULL,
    };
    /* Only JSON has the stacks, and it is rendered over there. */
    snprintf(inquiry.request.options, sizeof inquiry.request.options, "demangle=%s,%s",
             options->demangle ? "yes" : "no",
             format != AS_JSON   ? "symbolicate=off,unwind=fast,limit=2,top=0"
             : options->sanitize ? "sanitize=yes"
                                 : "");

    enum inquiry_outcome outcome = inquiry_run(&inquiry, problem);
    clear_progress(&answer);
    if (outcome == INQUIRY_NO_HOOK)
        buffer_add(problem, "; only the hook can read a heap, so start it with 'inquest run'");
    bool was_shown = outcome == INQUIRY_ANSWERED &&
                     (format == AS_JSON ? finish_json(&answer, problem)
                                        : show_summary(&answer, format, options, problem));
    buffer_deinit(&answer.text);
    return was_shown;
}

static int heap(char **arguments)
{
    CLEANUP(flags_deinit) struct flags flags;
    flags_init(&flags, &heap_command);
    pid_t pid = inquiry_take_pid(&flags, flags_take_all(&flags, arguments));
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
        "alive. As json, every object and pointer is added; dot is for Graphviz.\n"
        "The process must run under the hook, and stops while its heap is read.\n",
    .options =
        (const char *const[]){"deadline=2m", "prefix", "color", "sanitize", "demangle", NULL},
    .own_flags = {[FLAG_FORMAT] = "format", [FLAG_HOLDERS] = "holders"},
    .run = heap,
};
