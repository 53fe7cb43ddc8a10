#include "backtracer/output/text/activity.h"

#include <inttypes.h>
#include <string.h>

#include "backtracer/base/alloc.h"
#include "backtracer/output/text/style.h"

enum {
    LINES_MAX = 12,
    IDS_MAX = 4, /* on one line */
};

/* Threads that do the same. */
struct line {
    const struct report_thread *first;
    size_t count;
    int32_t tids[IDS_MAX];
    bool descriptors_differ, lacks_cpu_time;
    int64_t least_ms, most_ms;
};

static const char *summary_of(const struct report_thread *thread)
{
    const struct report_wait *wait = thread->blocked_on;
    const char *words = !wait ? NULL : wait->summary ? wait->summary : wait->call;
    return words ? words : "";
}

static int32_t descriptor_of(const struct report_thread *thread)
{
    const struct report_wait *wait = thread->blocked_on;
    return wait && wait->has_descriptor ? wait->descriptor : -1;
}

static int32_t awaited_by(const struct report_thread *thread)
{
    return thread->blocked_on ? thread->blocked_on->tid : 0;
}

static bool do_the_same(const struct report_thread *one, const struct report_thread *other)
{
    return one->state == other->state && awaited_by(one) == awaited_by(other) &&
           strcmp(summary_of(one), summary_of(other)) == 0;
}

static void join_line(struct line *line, const struct report_thread *thread)
{
    if (!line->count)
        *line = (struct line){thread, .least_ms = thread->cpu_ms, .most_ms = thread->cpu_ms};
    if (line->count < IDS_MAX)
        line->tids[line->count] = thread->tid;
    line->count++;
    line->descriptors_differ |= descriptor_of(thread) != descriptor_of(line->first);
    line->lacks_cpu_time |= !thread->has_cpu_time;
    line->least_ms = MIN(line->least_ms, thread->cpu_ms);
    line->most_ms = MAX(line->most_ms, thread->cpu_ms);
}

static void add_name_of(struct buffer *words, const struct report *report, int32_t tid)
{
    for (size_t i = 0; tid && i < report->thread_count; i++) {
        const struct report_thread *thread = report->threads[i];
        if (thread->tid == tid && report_thread_best_name(thread)) {
            buffer_format(words, " \"%s\"", report_thread_best_name(thread));
            return;
        }
    }
}

static void add_ids(struct buffer *words, const struct line *line)
{
    for (size_t i = 0; i < MIN(line->count, IDS_MAX); i++)
        buffer_format(words, "%s%d", i ? ", " : "", line->tids[i]);
    if (line->count > IDS_MAX)
        buffer_format(words, " and %zu more", line->count - IDS_MAX);
    buffer_add(words, ": ");
}

static void add_line(struct buffer *into, const struct view *view, const struct line *line,
                     bool is_for_all)
{
    const struct report_thread *thread = line->first;
    if (!thread->state && !*summary_of(thread))
        return;
    AUTO_BUFFER struct buffer words = {0};
    if (!is_for_all)
        add_ids(&words, line);
    buffer_add(&words, thread->state ? report_state_names[thread->state] : "blocked");
    if (*summary_of(thread))
        buffer_format(&words, " in %s", summary_of(thread));
    add_name_of(&words, view->report, awaited_by(thread));
    if (descriptor_of(thread) >= 0 && !line->descriptors_differ)
        buffer_format(&words, " (fd %d)", descriptor_of(thread));
    buffer_add(into, "  ");
    bool waits_for_other = awaited_by(thread) || (thread->blocked_on && thread->blocked_on->pid);
    text_add_styled(into, view, waits_for_other ? STYLE_DOUBT : STYLE_PLAIN, words.bytes);
    if (!line->lacks_cpu_time) {
        buffer_truncate(&words, 0);
        if (line->least_ms != line->most_ms)
            buffer_format(&words, "%" PRId64 " to ", line->least_ms);
        buffer_format(&words, "%" PRId64 " ms of CPU%s", line->most_ms,
                      line->count > 1 ? " each" : "");
        buffer_add(into, ";");
        text_add_wrapped(into, view, words.bytes);
    }
    buffer_add(into, "\n");
}

/* A crash report has no more than this. */
static void add_holder(struct buffer *into, const struct view *view,
                       const struct report_thread *waiter)
{
    AUTO_BUFFER struct buffer name = {0};
    add_name_of(&name, view->report, waiter->waits_for);
    text_print(into, view, STYLE_DOUBT, "  waiting for a %s held by thread %d%s\n",
               waiter->waits_for_monitor ? "monitor" : "mutex", waiter->waits_for,
               buffer_text(&name));
}

void text_activity_add(struct buffer *into, const struct view *view,
                       const struct report_thread *const *threads, size_t count)
{
    struct line lines[LINES_MAX] = {0};
    size_t others = 0;
    for (size_t i = 0; i < count; i++) {
        size_t at = 0;
        while (at < LINES_MAX && lines[at].count && !do_the_same(lines[at].first, threads[i]))
            at++;
        if (at < LINES_MAX)
            join_line(&lines[at], threads[i]);
        else
            others++;
    }
    for (size_t i = 0; i < LINES_MAX && lines[i].count; i++)
        add_line(into, view, &lines[i], lines[i].count == count);
    if (others)
        text_print(into, view, STYLE_FAINT, "  for the other %zu, see the report as JSON\n",
                   others);
    if (threads[0]->waits_for && !awaited_by(threads[0]))
        add_holder(into, view, threads[0]);
}
