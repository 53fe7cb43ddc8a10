#include "backtracer/target/hook_options.h"

#include <errno.h>
#include <string.h>

#include "backtracer/base/options/option_help.h"
#include "backtracer/base/options/option_paths.h"

/* NULL if the span is unreadable or too long. */
static char *read_text(struct target *target, struct span span, struct arena *arena)
{
    if (span.size >= OPTIONS_TEXT_MAX)
        return NULL;
    char *text = arena_alloc(arena, span.size + 1);
    return target_read(target, span.address, text, span.size) ? text : NULL;
}

void hook_options_read(struct options *options, struct target *target, struct arena *arena,
                       struct notes *notes)
{
    const struct hook_data *hook = &target->hook;
    char *text = read_text(target, hook->options, arena);
    if (!text || hook->options_were_too_long) {
        notes_add(notes, NOTE_BAD_OPTION, "INQUEST was ignored: it is %s",
                  text ? "longer than 8191 bytes" : "unreadable");
        return;
    }
    const char *directory = NULL; /* a round trip that most options do without */
    for (struct option_item item; option_next_item(&text, &item);) {
        bool is_relative = option_has_relative_path(&item);
        if (is_relative && !directory)
            directory = read_text(target, hook->start_directory, arena);
        if (is_relative && directory && *directory)
            item.value = option_resolve_paths(arena, &item, directory);
        if (options_apply(options, &item))
            continue;
        AUTO_BUFFER struct buffer problem = {0};
        option_help_problem(&problem, &item);
        notes_add(notes, NOTE_BAD_OPTION, "ignored in INQUEST: %s", problem.bytes);
    }
    if (hook->daemon_error)
        notes_add(notes, NOTE_NO_DAEMON, "the daemon at %s did not make this report: %s",
                  options->socket,
                  hook->daemon_error == EPERM ? "it runs as a user whom socket-uid does not name"
                                              : strerror(hook->daemon_error));
    if (hook->output_error)
        notes_add(notes, NOTE_OUTPUT_FAILED, "cannot write to %s: %s", options->output_to,
                  strerror(hook->output_error));
}
