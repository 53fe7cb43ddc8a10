#include "backtracer/render/text.h"

#include <inttypes.h>
#include <string.h>

#include "backtracer/render/escape.h"
#include "backtracer/render/text_stack.h"

enum {
    REGISTERS_PER_LINE = 3
};

static void add_thread_name(struct buffer *into, const struct report_thread *thread)
{
    buffer_format(into, "%d", thread->tid);
    if (!thread->name)
        return;
    buffer_add(into, " \"");
    escape_for_terminal(into, thread->name);
    buffer_add(into, "\"");
}

static void add_signal_name(struct buffer *into, const struct report_signal *signal)
{
    if (signal->name)
        escape_for_terminal(into, signal->name);
    else
        buffer_format(into, "signal %d", signal->number);
}

void text_render_headline(const struct view *view, struct buffer *into)
{
    const struct report *report = view->report;
    buffer_add(into, "*** inquest: ");
    escape_for_terminal(into, report->process_name ? report->process_name : "process");
    buffer_format(into, " (pid %d) crashed: ", report->pid);
    add_signal_name(into, &report->signal);
    if (report->thread_count) {
        buffer_add(into, " in thread ");
        add_thread_name(into, report->threads[0]);
    }
    buffer_add(into, " ***\n");
}

static void add_signal(struct buffer *into, const struct report_signal *signal)
{
    buffer_add(into, "Signal: ");
    add_signal_name(into, signal);
    if (signal->code) {
        buffer_add(into, " (");
        escape_for_terminal(into, signal->code);
        buffer_add(into, ")");
    }
    if (signal->has_address)
        buffer_format(into, " at address 0x%" PRIx64, signal->address);
    if (signal->has_sender && signal->sender_pid)
        buffer_format(into, ", sent by pid %d (uid %u)", signal->sender_pid, signal->sender_uid);
    buffer_add(into, "\n");
}

static void add_registers(struct buffer *into, const struct report_thread *thread)
{
    buffer_format(into, "\nRegisters of thread %d\n", thread->tid);
    for (size_t i = 0; i < thread->register_count; i++) {
        const struct report_register *shown = &thread->registers[i];
        bool ends_line = (i + 1) % REGISTERS_PER_LINE == 0 || i + 1 == thread->register_count;
        buffer_format(into, "  %*s", (int)(6 - strnlen(shown->name, 6)), "");
        escape_for_terminal(into, shown->name);
        buffer_format(into, " %016" PRIx64 "%s", shown->value, ends_line ? "\n" : "");
    }
}

static void add_thread(struct buffer *into, const struct view *view,
                       const struct report_thread *thread)
{
    buffer_add(into, "\nThread ");
    add_thread_name(into, thread);
    buffer_add(into, thread->crashed ? " (crashed)\n" : "\n");
    text_stack_render(view, &thread->stack, into);
    if (view_shows_registers(view, thread))
        add_registers(into, thread);
}

void text_render_opening(const struct view *view, struct buffer *into)
{
    add_signal(into, &view->report->signal);
    if (view->report->thread_count)
        add_thread(into, view, view->report->threads[0]);
}

static void add_images(struct buffer *into, const struct view *view)
{
    AUTO_FREE bool *listed = view_listed_images(view);
    const char *heading = "\nImages\n";
    for (size_t i = 0; i < view->report->image_count; i++) {
        const struct report_image *image = view->report->images[i];
        if (!listed[i])
            continue;
        buffer_format(into, "%s  0x%012" PRIx64 "  %-40s  ", heading, image->base,
                      image->build_id ? image->build_id : "(no build ID)");
        escape_for_terminal(into, image->path);
        buffer_add(into, "\n");
        heading = "";
    }
}

static void add_notes(struct buffer *into, const struct report *report)
{
    for (size_t i = 0; i < report->note_count; i++) {
        buffer_add(into, i ? "Note: " : "\nNote: ");
        escape_for_terminal(into, report->notes[i].text);
        buffer_add(into, "\n");
    }
}

void text_render_rest(const struct view *view, struct buffer *into)
{
    const struct report *report = view->report;
    for (size_t i = 1; i < view_thread_count(view); i++)
        add_thread(into, view, report->threads[i]);
    if (view->options->images != IMAGES_NONE)
        add_images(into, view);
    add_notes(into, report);
    buffer_format(into, "*** inquest: end of report%s, %" PRId64 " ms ***\n",
                  report->incomplete ? " (incomplete)" : "", report->elapsed_ms);
}

void text_render(const struct view *view, struct buffer *into)
{
    text_render_headline(view, into);
    text_render_opening(view, into);
    text_render_rest(view, into);
}
