#include "backtracer/target/hook_data.h"

#include <errno.h>
#include <string.h>

#include "backtracer/base/code_owner.h"
#include "backtracer/base/options/option_help.h"
#include "backtracer/base/options/option_paths.h"
#include "backtracer/target/memory/image_exports.h"
#include "protocol/api_records.h"
#include "protocol/published.h"

struct hook_data hook_data_find(struct process *process)
{
    for (size_t i = 0; i < process->map.count; i++) {
        const struct mapping *mapping = &process->map.mappings[i];
        if (!mapping->executable || code_owner_of_image(mapping->path) != OWNER_HOOK)
            continue;
        const struct image *image = process_image_at(process, mapping->start);
        uint64_t address =
            image ? image_exports_find(image, process->memory, WIRE_PUBLISHED_SYMBOL) : 0;
        struct wire_published wire;
        if (address && page_cache_read(process->memory, address, &wire, sizeof wire) &&
            wire.header.magic == WIRE_MAGIC && wire.header.version == WIRE_VERSION)
            return (struct hook_data){
                .code = image->start,
                .options = {wire.options.address, wire.options.size},
                .start_directory = {wire.start_directory.address, wire.start_directory.size},
                .annotations = wire.annotations,
                .journal_slabs = wire.journal_slabs,
                .thread_facts_offset = wire.thread_facts_offset,
                .refuses_dumps = !wire.answers_dumps,
            };
    }
    return (struct hook_data){0};
}

void hook_data_add_facts(const struct hook_data *hook, struct target *target, struct thread *thread)
{
    struct wire_thread_facts facts;
    if (!hook->thread_facts_offset || !thread->thread_pointer ||
        !target_read(target, thread->thread_pointer + hook->thread_facts_offset, &facts,
                     sizeof facts))
        return;
    thread->started_by = facts.started_by;
    thread->origin = facts.origin;
    thread->signal_stack = facts.signal_stack;
}

bool hook_data_read_origin(struct page_cache *memory, const struct thread *thread,
                           struct saved_stack *saved)
{
    struct wire_origin wire;
    size_t header_size = offsetof(struct wire_origin, stack);
    if (!thread->origin || !page_cache_read(memory, thread->origin, &wire, header_size))
        return false;
    *saved = (struct saved_stack){
        wire.sp, wire.fp, {thread->origin + header_size, MIN(wire.size, sizeof wire.stack)}};
    return true;
}

const char *hook_data_read_stall(struct target *target, int64_t *ms, struct arena *arena)
{
    struct wire_stall wire;
    if (!target_read(target, target->event.subject.address, &wire, sizeof wire))
        return NULL;
    *ms = MAX(wire.ms, 0);
    return arena_substring(arena, wire.name, sizeof wire.name - 1);
}

/* NULL if the span is unreadable or too long. */
static char *read_text(struct target *target, struct span span, struct arena *arena)
{
    if (span.size >= OPTIONS_TEXT_MAX)
        return NULL;
    char *text = arena_alloc(arena, span.size + 1);
    return target_read(target, span.address, text, span.size) ? text : NULL;
}

void hook_data_read_options(struct options *options, struct target *target, struct arena *arena,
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
