#include "backtracer/output/text/threads.h"

#include <ctype.h>
#include <string.h>

#include "backtracer/base/alloc.h"
#include "backtracer/output/text/registers.h"
#include "backtracer/output/text/stack.h"
#include "backtracer/output/text/style.h"
#include "backtracer/output/text/thread_groups.h"

static void add_quoted(struct buffer *into, const struct view *view, const char *name)
{
    if (!name)
        return;
    buffer_add(into, " \"");
    text_add(into, view, name);
    buffer_add(into, "\"");
}

void text_threads_add_name(struct buffer *into, const struct view *view,
                           const struct report_thread *thread)
{
    buffer_format(into, "%d", thread->tid);
    add_quoted(into, view, thread->name);
}

static void add_heading(struct buffer *into, const struct view *view,
                        const struct report_thread *thread)
{
    text_set_style(into, view, STYLE_STRONG);
    buffer_add(into, "Thread ");
    text_threads_add_name(into, view, thread);
    text_set_style(into, view, STYLE_PLAIN);
    if (thread->crashed)
        text_add_styled(into, view, STYLE_ALARM, " (crashed)");
    if (view->report->kind == REPORT_STALL && thread == view->report->threads[0])
        text_add_styled(into, view, STYLE_ALARM, " (stalled)");
}

static void add_holder(struct buffer *into, const struct view *view, int32_t tid)
{
    text_set_style(into, view, STYLE_DOUBT);
    buffer_format(into, "  waiting for a mutex held by thread %d", tid);
    for (size_t i = 0; i < view->report->thread_count; i++) {
        if (view->report->threads[i]->tid == tid)
            add_quoted(into, view, view->report->threads[i]->name);
    }
    text_set_style(into, view, STYLE_PLAIN);
    buffer_add(into, "\n");
}

/* Ends the heading, and adds all that is under it. */
static void add_body(struct buffer *into, struct text_cells *cells,
                     const struct report_thread *thread, bool in_focus)
{
    const struct view *view = cells->view;
    const struct frame *call = stack_origin(&thread->origin);
    if (call) {
        AUTO_BUFFER struct buffer origin = {0};
        buffer_add(&origin, "started by ");
        text_cells_add_call(&origin, cells, call);
        buffer_add(into, ",");
        text_add_wrapped(into, view, origin.bytes);
    }
    buffer_add(into, "\n");
    if (thread->waits_for)
        add_holder(into, view, thread->waits_for);
    text_stack_render(cells, &thread->stack, in_focus, into);
    if (view_shows_registers(view, thread)) {
        buffer_add(into, "\n");
        text_registers_add(into, view, thread);
    }
}

void text_threads_add_one(struct buffer *into, const struct view *view,
                          const struct report_thread *thread)
{
    CLEANUP(text_cells_deinit) struct text_cells cells;
    text_cells_init(&cells, view);
    add_heading(into, view, thread);
    add_body(into, &cells, thread, true);
}

/* The length of a name without the number at its end. */
static size_t stem_length(const char *name)
{
    size_t length = strlen(name);
    while (length && isdigit((unsigned char)name[length - 1]))
        length--;
    return length;
}

static bool have_one_stem(const char *one, const char *other)
{
    if (!one || !other)
        return one == other;
    return stem_length(one) == stem_length(other) && memcmp(one, other, stem_length(one)) == 0;
}

/* Adds the threads from `first` on whose names differ only in a number. Returns the next one. */
static const struct group_member *add_namesakes(struct buffer *into, const struct view *view,
                                                const struct group_member *first)
{
    const char *name = first->thread->name;
    bool names_differ = false;
    const struct group_member *end = first->next;
    for (; end && have_one_stem(name, end->thread->name); end = end->next)
        names_differ |= name && strcmp(name, end->thread->name) != 0;
    AUTO_FREE char *pattern =
        names_differ ? alloc_format("%.*s*", (int)stem_length(name), name) : NULL;

    for (const struct group_member *last = first; first != end; first = last = last->next) {
        while (last->next != end && last->next->thread->tid == (int64_t)last->thread->tid + 1)
            last = last->next;
        AUTO_BUFFER struct buffer range = {0};
        buffer_format(&range, "%d", first->thread->tid);
        if (last != first)
            buffer_format(&range, "-%d", last->thread->tid);
        if (last->next == end)
            add_quoted(&range, view, pattern ? pattern : name);
        text_add_wrapped(into, view, range.bytes);
        buffer_add(into, last->next ? "," : "");
    }
    return end;
}

static void add_group_heading(struct buffer *into, const struct view *view,
                              const struct group_member *member)
{
    text_set_style(into, view, STYLE_STRONG);
    buffer_format(into, "%zu threads with the same stack:", member->group_size);
    text_set_style(into, view, STYLE_PLAIN);
    while (member)
        member = add_namesakes(into, view, member);
}

void text_threads_add_others(struct buffer *into, const struct view *view)
{
    AUTO_FREE struct group_member *members = thread_groups_find(view);
    CLEANUP(text_cells_deinit) struct text_cells cells;
    text_cells_init(&cells, view);
    for (size_t i = 1; i < view_thread_count(view); i++) {
        if (!members[i].group_size)
            continue;
        buffer_add(into, "\n");
        if (members[i].group_size == 1)
            add_heading(into, view, members[i].thread);
        else
            add_group_heading(into, view, &members[i]);
        add_body(into, &cells, members[i].thread, false);
    }
    bool hides_some =
        view->has_unlisted_threads || view_thread_count(view) < view->report->thread_count;
    if (hides_some && view->options.preset != PRESET_FULL) {
        buffer_add(into, "\n");
        text_add_styled(into, view, STYLE_FAINT, "For the other threads, set threads=all.");
        buffer_add(into, "\n");
    }
}
