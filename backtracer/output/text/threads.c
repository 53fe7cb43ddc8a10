#include "backtracer/output/text/threads.h"

#include <ctype.h>
#include <string.h>

#include "backtracer/base/alloc.h"
#include "backtracer/output/text/activity.h"
#include "backtracer/output/text/registers.h"
#include "backtracer/output/text/stack.h"
#include "backtracer/output/text/style.h"
#include "backtracer/report/script_frames.h"
#include "backtracer/report/variables.h"

static void add_quoted(struct buffer *into, const struct view *view, const char *name)
{
    if (name)
        text_print(into, view, STYLE_PLAIN, " \"%s\"", name);
}

void text_threads_add_name(struct buffer *into, const struct view *view,
                           const struct report_thread *thread)
{
    buffer_format(into, "%d", thread->tid);
    add_quoted(into, view, thread->name);
}

static bool is_same_name(const char *one, const char *other)
{
    return one && other ? strcmp(one, other) == 0 : one == other;
}

/* Continues a heading. */
static void add_remark(struct buffer *into, const struct view *view, const char *words,
                       const char *name)
{
    AUTO_BUFFER struct buffer remark = {0};
    buffer_add(&remark, words);
    add_quoted(&remark, view, name);
    buffer_add(into, ",");
    text_add_wrapped(into, view, remark.bytes);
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
    if (!is_same_name(report_thread_best_name(thread), thread->name))
        add_remark(into, view, "named", thread->script_name);
}

/* Ends the heading, and adds all that is under it. The threads have the same stack. */
static void add_body(struct buffer *into, struct text_cells *cells,
                     const struct report_thread *const *threads, size_t count, bool in_focus)
{
    const struct report_thread *thread = threads[0];
    const struct view *view = cells->view;
    if (thread->task)
        add_remark(into, view, "in task", thread->task);
    if (thread->holds_interpreter_lock)
        add_remark(into, view, "holds the interpreter's lock", NULL);
    const struct frame *call = stack_origin(&thread->origin);
    if (call) {
        AUTO_BUFFER struct buffer origin = {0};
        buffer_add(&origin, "started by ");
        text_cells_add_call(&origin, cells, call);
        buffer_add(into, ",");
        text_add_wrapped(into, view, origin.bytes);
    }
    buffer_add(into, "\n");
    text_activity_add(into, view, threads, count);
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
    add_body(into, &cells, &thread, 1, true);
}

/* Threads that have the same stack and wait for the same holder are shown as one group. */
struct group_member {
    const struct report_thread *thread;
    struct group_member *next; /* in its group */
    size_t group_size;         /* 0 unless this is the first of its group */
    struct group_member *last; /* likewise */
};

static uint64_t origin_of(const struct report_thread *thread)
{
    const struct frame *origin = stack_origin(&thread->origin);
    return origin ? origin->site->address : 0;
}

static uint64_t mix(uint64_t hash, uint64_t value)
{
    hash = (hash ^ value) * UINT64_C(0x9e3779b97f4a7c15);
    return hash ^ hash >> 32;
}

static uint64_t mix_text(uint64_t hash, const char *text)
{
    while (text && *text)
        hash = mix(hash, (unsigned char)*text++);
    return hash;
}

static uint64_t hash_of(const struct report_thread *thread)
{
    const struct stack *stack = &thread->stack;
    uint64_t hash = mix(mix(1, origin_of(thread)), (uint64_t)thread->waits_for);
    hash = mix_text(mix(hash, thread->holds_interpreter_lock), thread->task);
    for (size_t i = 0; i < stack->count; i++) {
        const struct frame *frame = &stack->frames[i];
        hash = mix(mix(hash, frame->site->address + frame_span(frame)), frame->trust);
        if (frame->site->script) {
            const struct source_call *call = frame_call(frame);
            hash = mix(mix(hash, call->line), call->column);
            hash = mix_text(mix_text(hash, call->function), call->file);
        }
    }
    return hash;
}

/* By address, because the frames of a report that was read back do not share their sites. */
static bool are_alike(const struct report_thread *one, const struct report_thread *other)
{
    const struct stack *a = &one->stack, *b = &other->stack;
    if (origin_of(one) != origin_of(other) || a->count != b->count ||
        one->waits_for != other->waits_for || !is_same_name(one->task, other->task) ||
        one->holds_interpreter_lock != other->holds_interpreter_lock)
        return false;
    for (size_t i = 0; i < a->count; i++) {
        if (a->frames[i].site->address != b->frames[i].site->address ||
            frame_span(&a->frames[i]) != frame_span(&b->frames[i]) ||
            a->frames[i].trust != b->frames[i].trust ||
            !script_sites_match(a->frames[i].site, b->frames[i].site))
            return false;
    }
    return true;
}

/*
 * A member for each thread of the view, in linear time. The first thread, and any whose registers
 * are shown, stand alone. The caller frees the array.
 */
static struct group_member *find_groups(const struct view *view)
{
    size_t count = view_thread_count(view);
    struct group_member *members = alloc_zeroed(count, sizeof *members);
    CLEANUP(address_table_deinit) struct address_table firsts = {0};
    for (size_t i = 0; i < count; i++) {
        struct group_member *member = &members[i];
        const struct report_thread *thread = view->report->threads[i];
        *member = (struct group_member){thread, .group_size = 1, .last = member};
        if (i == 0 || view_shows_registers(view, thread))
            continue;
        uint64_t hash =
            mix(hash_of(thread), variables_hash(&thread->stack, view->options.variables));
        struct group_member *first = address_table_get(&firsts, hash);
        if (!first || !are_alike(first->thread, thread) ||
            !variables_match(&first->thread->stack, &thread->stack, view->options.variables)) {
            address_table_put(&firsts, hash, member);
            continue;
        }
        *member = (struct group_member){thread};
        first->last->next = member;
        first->last = member;
        first->group_size++;
    }
    return members;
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
    const char *name = report_thread_best_name(first->thread);
    bool names_differ = false;
    const struct group_member *end = first->next;
    for (; end && have_one_stem(name, report_thread_best_name(end->thread)); end = end->next)
        names_differ |= name && strcmp(name, report_thread_best_name(end->thread)) != 0;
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
    text_print(into, view, STYLE_STRONG, "%zu threads with the same stack:", member->group_size);
    while (member)
        member = add_namesakes(into, view, member);
}

void text_threads_add_others(struct buffer *into, const struct view *view)
{
    AUTO_FREE struct group_member *members = find_groups(view);
    AUTO_FREE const struct report_thread **group =
        alloc_zeroed(view_thread_count(view), sizeof *group);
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
        size_t count = 0;
        for (const struct group_member *member = &members[i]; member; member = member->next)
            group[count++] = member->thread;
        add_body(into, &cells, group, count, false);
    }
    bool hides_some =
        view->has_unlisted_threads || view_thread_count(view) < view->report->thread_count;
    if (hides_some && view->options.preset != PRESET_FULL)
        text_print(into, view, STYLE_FAINT, "\nFor the other threads, set threads=all.\n");
}
