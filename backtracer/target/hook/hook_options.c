#include "backtracer/target/hook/hook_options.h"

#include <errno.h>
#include <string.h>

#include "backtracer/base/options/option_help.h"
#include "backtracer/base/options/option_paths.h"

/* NULL if the span is unreadable or too long. */
static char *read_text(struct target *target, struct wire_span span, struct arena *arena)
{
    if (span.size >= OPTIONS_TEXT_MAX)
        return NULL;
    char *text = arena_alloc(arena, span.size + 1);
    return target_read(target, span.address, text, span.size) ? text : NULL;
}

void hook_options_read(struct options *options, struct target *target, struct report *report)
{
    const struct crash_context *context = &target->context;
    char *text = read_text(target, context->options, &report->arena);
    if (!text || (context->flags & WIRE_OPTIONS_TOO_LONG)) {
        notes_add(&report->notes, NOTE_BAD_OPTION, "INQUEST was ignored: it is %s",
                  text ? "longer than 8191 bytes" : "unreadable");
        return;
    }
    const char *directory = NULL; /* a round trip that most options do without */
    for (struct option_item item; option_next_item(&text, &item);) {
        bool is_relative = option_has_relative_path(&item);
        if (is_relative && !directory)
            directory = read_text(target, context->start_directory, &report->arena);
        if (is_relative && directory && *directory)
            item.value = option_resolve_paths(&report->arena, &item, directory);
        if (options_apply(options, &item))
            continue;
        AUTO_BUFFER struct buffer problem = {0};
        option_help_problem(&problem, &item);
        notes_add(&report->notes, NOTE_BAD_OPTION, "ignored in INQUEST: %s", problem.bytes);
    }
    if (context->daemon_error)
        notes_add(&report->notes, NOTE_NO_DAEMON, "the daemon at %s did not make this report: %s",
                  options->socket,
                  context->daemon_error == EPERM ? "it runs as a user whom socket-uid does not name"
                                                 : strerror(context->daemon_error));
    if (context->output_error)
        notes_add(&report->notes, NOTE_OUTPUT_FAILED, "cannot write to %s: %s", options->output_to,
                  strerror(context->output_error));
}

static bool is_among(const char *name, const char *const *names)
{
    while (names && *names && strcmp(name, *names) != 0)
        names++;
    return !names || *names;
}

void hook_options_adopt_environment(struct target *target, struct arena *arena,
                                    const char *const *names)
{
    struct wire_span span = target->context.environment;
    char *block = read_text(target, span, arena);
    for (char *variable = block; variable && variable < block + span.size;) {
        char *value = variable;
        char *next = variable + strlen(variable) + 1;
        const char *name = strsep(&value, "=");
        if (value && is_among(name, names))
            setenv(name, value, true);
        variable = next;
    }
}
