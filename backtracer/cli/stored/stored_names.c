#include "backtracer/cli/stored/stored_names.h"

#include <string.h>

#include "backtracer/symbols/elf/symbol_name.h"

/* What a register points to may end in an offset. */
static void demangle(struct arena *arena, const char **text)
{
    if (!*text || !symbol_name_is_mangled(*text))
        return;
    size_t length = strcspn(*text, "+");
    AUTO_BUFFER struct buffer name = {0};
    symbol_name_format(&name, arena_substring(arena, *text, length), true);
    *text = arena_format(arena, "%s%s", name.bytes, *text + length);
}

static void demangle_stack(struct stack *stack, void *arena)
{
    for (size_t i = 0; i < stack->count; i++) {
        if (stack->frames[i].site->script)
            continue;
        /* A call that has a name is the report's own. */
        demangle(arena, &((struct source_call *)frame_call(&stack->frames[i]))->function);
        /* frame_owner() cannot see that a name has changed in place. */
        stack->frames[i].site->judged.calls = NULL;
    }
}

void stored_names_demangle(struct report *report)
{
    report_visit_stacks(report, demangle_stack, &report->arena);
    for (size_t i = 0; i < report->thread_count; i++) {
        struct report_thread *thread = report->threads[i];
        for (size_t number = 0; number < thread->register_count; number++)
            demangle(&report->arena, &thread->registers[number].points_to);
    }
}
