#include "backtracer/cli/show/stored_names.h"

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

static void demangle_site(struct arena *arena, const struct site *site)
{
    struct source_call *calls = (struct source_call *)site->calls; /* the report's own */
    for (size_t i = 0; i < site->call_count; i++)
        demangle(arena, &calls[i].function);
}

static void demangle_stack(struct arena *arena, const struct stack *stack)
{
    for (size_t i = 0; i < stack->count; i++)
        demangle_site(arena, stack->frames[i].site);
}

void stored_names_demangle(struct report *report)
{
    for (size_t i = 0; i < report->thread_count; i++) {
        struct report_thread *thread = report->threads[i];
        demangle_stack(&report->arena, &thread->stack);
        demangle_stack(&report->arena, &thread->origin);
        for (size_t number = 0; number < thread->register_count; number++)
            demangle(&report->arena, &thread->registers[number].points_to);
    }
    for (size_t i = 0; i < report->journal_count; i++) {
        for (size_t entry = 0; entry < report->journals[i].entry_count; entry++)
            demangle_stack(&report->arena, &report->journals[i].entries[entry].stack);
    }
}
