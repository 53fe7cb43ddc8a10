#include "backtracer/output/text/cause.h"

#include <string.h>

#include "backtracer/base/alloc.h"
#include "backtracer/base/units.h"
#include "backtracer/output/text/cells.h"
#include "backtracer/output/text/style.h"
#include "backtracer/report/heap/allocation_site.h"

void text_cause_add_signal_name(struct buffer *into, const struct view *view)
{
    const struct report_signal *signal = &view->report->signal;
    if (signal->name)
        text_add(into, view, signal->name);
    else if (!signal->number && view->report->cause.kind)
        buffer_add(into, cause_kind_names[view->report->cause.kind]);
    else
        buffer_format(into, "signal %d", signal->number);
}

/* Later lines are indented, so that none can pass for a line of ours. */
static void add_lines(struct buffer *into, const struct view *view, const char *label,
                      const char *text)
{
    AUTO_FREE char *copy = alloc_string(text);
    char *rest = copy;
    text_add_styled(into, view, STYLE_STRONG, label);
    for (const char *line; (line = strsep(&rest, "\r\n"));) {
        if (!*line)
            continue;
        text_pad_to(into, strlen(label));
        text_print(into, view, STYLE_PLAIN, "%s\n", line);
    }
    buffer_add(into, text_column(into) ? "\n" : "");
}

static void add_exception(struct buffer *into, const struct view *view)
{
    const struct report_exception *exception = &view->report->exception;
    if (!exception->type || cause_quotes_exception(&view->report->cause, exception->what))
        return;
    AUTO_FREE char *text = exception->what
                               ? alloc_format("%s: %s", exception->type, exception->what)
                               : alloc_string(exception->type);
    add_lines(into, view, "Exception: ", text);
}

static void add_sender(struct buffer *into, const struct view *view)
{
    const struct report_signal *signal = &view->report->signal;
    if (signal->sender_pid == view->report->pid) {
        buffer_add(into, ", sent by the process itself");
        return;
    }
    buffer_format(into, ", sent by pid %d", signal->sender_pid);
    if (signal->sender_name)
        text_print(into, view, STYLE_PLAIN, " \"%s\"", signal->sender_name);
    buffer_format(into, " (uid %u)", signal->sender_uid);
}

static void add_signal(struct buffer *into, const struct view *view)
{
    const struct report_signal *signal = &view->report->signal;
    text_add_styled(into, view, STYLE_STRONG, "Signal: ");
    text_cause_add_signal_name(into, view);
    if (signal->code)
        text_print(into, view, STYLE_PLAIN, " (%s)", signal->code);
    if (report_access_name(signal))
        text_print(into, view, STYLE_PLAIN, " on %s", report_access_name(signal));
    if (signal->has_address) {
        buffer_add(into, " at address ");
        text_add_judged(into, view, &signal->verdict, signal->address);
    }
    if (signal->syscall)
        text_print(into, view, STYLE_PLAIN, ", system call %s", signal->syscall);
    if (signal->has_sender && signal->sender_pid)
        add_sender(into, view);
    buffer_add(into, "\n");
}

static void add_site(struct buffer *into, const struct view *view, const char *words,
                     const struct stack *stack)
{
    buffer_add(into, words);
    if (!stack->count) {
        buffer_add(into, "an unknown place");
        return;
    }
    CLEANUP(text_cells_deinit) struct text_cells cells;
    text_cells_init(&cells, view);
    text_cells_add_call(into, &cells, &stack->frames[allocation_site_in(stack).call]);
}

static void add_misuse(struct buffer *into, const struct view *view)
{
    static const char *const ties[] = {
        [MISUSE_UNEXPLAINED] = "it concerns",
        [MISUSE_ACCESSED] = "the access went through a pointer to",
        [MISUSE_LOADED] = "the bad pointer came from",
        [MISUSE_CALLED] = "the target of the call came from",
        [MISUSE_FREEING] = "the allocator crashed on the second free of",
        [MISUSE_ACCEPTED] = "before it crashed, the allocator had accepted a second free of",
    };
    const struct misuse *misuse = &view->report->cause.misuse;
    if (!misuse->kind)
        return;
    bool is_double = misuse->kind == MISUSE_DOUBLE_FREE;
    text_print(into, view, STYLE_ALARM, "       %s", is_double ? "double free" : "use after free");
    add_site(into, view, is_double ? ": first freed at " : ": freed at ", &misuse->freed_at);
    add_site(into, view, ", allocated at ", &misuse->allocated_at);
    buffer_format(into, "\n       %s ", ties[misuse->evidence]);
    if (misuse->offset)
        buffer_format(into, "offset %jd of ", (intmax_t)misuse->offset);
    buffer_format(into, "the block of %s", size_text((uint64_t)MAX(misuse->size, 0)).text);
    if (misuse->address)
        buffer_format(into, " at 0x%jx", (uintmax_t)misuse->address);
    buffer_add(into, "\n");
}

void text_cause_add(struct buffer *into, const struct view *view)
{
    const struct report *report = view->report;
    if (report->cause.summary) {
        text_add_styled(into, view, STYLE_STRONG, "Cause: ");
        text_print(into, view, STYLE_ALARM, "%s\n", report->cause.summary);
    }
    add_misuse(into, view);
    add_exception(into, view);
    const char *message = report->abort_message;
    if (message && *message && !cause_quotes_message(&report->cause, message))
        add_lines(into, view, "Message: ", message);
    if (report->signal.number)
        add_signal(into, view);
}

struct part {
    int64_t bytes;
    const char *words;
};

void text_cause_add_memory_level(struct buffer *into, const struct memory_use *use)
{
    buffer_add(into, size_text((uint64_t)MAX(use->used, 0)).text);
    if (use->limit > 0)
        buffer_format(into, " of %s (%.0f%%)", size_text((uint64_t)use->limit).text,
                      100.0 * (double)use->used / (double)use->limit);
}

static void add_parts(struct buffer *into, const char *label, const struct part *parts,
                      size_t count)
{
    bool has_any = false;
    for (const struct part *part = parts; part < parts + count; part++) {
        if (part->bytes <= 0)
            continue;
        buffer_format(into, "%s%s %s", has_any ? ", " : label,
                      size_text((uint64_t)part->bytes).text, part->words);
        has_any = true;
    }
    buffer_add(into, has_any ? "\n" : "");
}

void text_cause_add_memory(struct buffer *into, const struct view *view)
{
    const struct memory_use *use = &view->report->memory;
    if (use->used <= 0)
        return;
    text_print(into, view, STYLE_STRONG, "Memory: ");
    text_cause_add_memory_level(into, use);
    buffer_add(into, use->is_of_processes ? " in use by the program's processes" : " in use");
    if (use->throttled_at > 0)
        buffer_format(into, "; throttled from %s", size_text((uint64_t)use->throttled_at).text);
    if (use->mark > 0)
        buffer_format(into, "; the alarm is at %s", size_text((uint64_t)use->mark).text);
    if (use->process > 0)
        buffer_format(into, "; this process has %s", size_text((uint64_t)use->process).text);
    buffer_add(into, "\n");
    const struct part counted[] = {{use->anonymous, "anonymous"},
                                   {use->shared, "shared or in tmpfs"},
                                   {use->kernel, "in the kernel"}};
    const struct part others[] = {{use->reclaimable, "of reclaimable cache"},
                                  {use->swapped, "in swap"}};
    add_parts(into, "  of which: ", counted, COUNT_OF(counted));
    add_parts(into, "  not counted: ", others, COUNT_OF(others));
}
