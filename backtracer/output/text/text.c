#include "backtracer/output/text/text.h"

#include <inttypes.h>

#include "backtracer/output/text/cause.h"
#include "backtracer/output/text/heap.h"
#include "backtracer/output/text/records.h"
#include "backtracer/output/text/style.h"
#include "backtracer/output/text/threads.h"
#include "backtracer/report/fingerprint.h"

static void add_event(struct buffer *into, const struct view *view)
{
    const struct report *report = view->report;
    if (report->kind == REPORT_CRASH) {
        buffer_add(into, "crashed: ");
        text_cause_add_signal_name(into, view);
    } else if (report->kind == REPORT_STALL) {
        text_print(into, view, STYLE_PLAIN, "stalled: %s has not beaten for %" PRId64 " ms",
                   report->stall.name ? report->stall.name : "watchdog", report->stall.ms);
    } else if (report->kind == REPORT_MEMORY) {
        buffer_add(into, "memory alarm: ");
        text_cause_add_memory_level(into, &report->memory);
    } else if (report->journal_count && !report->thread_count) {
        buffer_add(into, "dumped: a journal");
    } else {
        buffer_format(into, "dumped: %zu thread%s", report->thread_count,
                      report->thread_count == 1 ? "" : "s");
    }
}

static void begin_headline(struct buffer *into, const struct view *view)
{
    const struct report *report = view->report;
    text_print(into, view, STYLE_PLAIN, "*** inquest: %s (pid %d) ",
               report->process_name ? report->process_name : "process", report->pid);
}

void text_render_headline(const struct view *view, struct buffer *into)
{
    const struct report *report = view->report;
    size_t start = into->length;
    begin_headline(into, view);
    add_event(into, view);
    if (report->thread_count && report_has_thread_at_fault(report)) {
        buffer_add(into, " in thread ");
        text_threads_add_name(into, view, report->threads[0]);
    }
    buffer_add(into, " ***\n");
    text_prefix_lines(into, view, start);
}

/* With them goes the id, by which a fleet's tracker knows the report. */
static void add_labels(struct buffer *into, const struct view *view)
{
    const struct report *report = view->report;
    if (!report->service && !report->release && !report->environment)
        return;
    const struct report_annotation labels[] = {{"Service", report->service},
                                               {"Release", report->release},
                                               {"Environment", report->environment},
                                               {"Report", report->id}};
    for (size_t i = 0; i < COUNT_OF(labels); i++) {
        if (!labels[i].value)
            continue;
        text_print(into, view, STYLE_STRONG, "%s: ", labels[i].key);
        text_print(into, view, STYLE_PLAIN, "%s\n", labels[i].value);
    }
}

void text_render_opening(const struct view *view, struct buffer *into)
{
    size_t start = into->length;
    text_cause_add(into, view);
    text_cause_add_memory(into, view);
    add_labels(into, view);
    if (view->report->thread_count) {
        buffer_add(into, "\n");
        text_threads_add_one(into, view, view->report->threads[0]);
    }
    text_prefix_lines(into, view, start);
}

enum {
    BUILD_ID_COLUMN = 18,
    PATH_COLUMN = 60
};

static void add_image(struct buffer *into, const struct view *view,
                      const struct report_image *image)
{
    const char *build_id = image->build_id ? image->build_id : "(no build ID)";
    buffer_format(into, "  0x%012" PRIx64 "  ", image->base);
    if (text_room(view) < 2 * (size_t)PATH_COLUMN) {
        text_print(into, view, STYLE_PLAIN, "%s\n", image->path);
        text_pad_to(into, BUILD_ID_COLUMN);
        text_add_styled(into, view, STYLE_FAINT, build_id);
    } else {
        text_add_styled(into, view, STYLE_FAINT, build_id);
        text_pad_to(into, MAX(PATH_COLUMN, text_column(into) + 1));
        text_add(into, view, image->path);
    }
    const struct report_package *package = &image->package;
    if (package->name)
        text_print(into, view, STYLE_PLAIN, "  (%s%s%s)", package->name,
                   package->version ? " " : "", package->version ? package->version : "");
    buffer_add(into, "\n");
}

void text_images_add(struct buffer *into, const struct view *view, const char *separator)
{
    AUTO_FREE bool *listed = view_listed_images(view);
    for (size_t i = 0, count = 0; i < view->report->image_count; i++) {
        if (!listed[i])
            continue;
        if (!count++) {
            buffer_add(into, separator);
            text_print(into, view, STYLE_STRONG, "Images\n");
        }
        add_image(into, view, view->report->images[i]);
    }
}

static void add_notes(struct buffer *into, const struct view *view, bool only_heap)
{
    for (size_t i = 0, count = 0; i < view->report->notes.count; i++) {
        const struct note *note = &view->report->notes.all[i];
        if (!*note->text || (only_heap && !note_has_trait(note, TRAIT_HEAP)))
            continue;
        buffer_add(into, count++ ? "" : "\n");
        text_add_styled(into, view, STYLE_DOUBT, "Note: ");
        text_print(into, view, STYLE_PLAIN, "%s\n", note->text);
    }
}

static void add_last_line(struct buffer *into, const struct view *view)
{
    const struct report *report = view->report;
    buffer_add(into, "*** inquest: end of report");
    if (report->fingerprint)
        text_print(into, view, STYLE_PLAIN, " %s%s", report->fingerprint,
                   fingerprint_is_by_offsets(report) ? " (by offsets)" : "");
    buffer_format(into, "%s, %" PRId64 " ms ***\n", report->notes.incomplete ? " (incomplete)" : "",
                  report->elapsed_ms);
}

void text_render_rest(const struct view *view, struct buffer *into)
{
    size_t start = into->length;
    /* They follow the threads that they belong to. */
    if (report_has_thread_at_fault(view->report))
        text_records_add(into, view);
    text_threads_add_others(into, view);
    if (!report_has_thread_at_fault(view->report))
        text_records_add(into, view);
    if (view->report->heap_summary) {
        buffer_add(into, "\n");
        text_heap_add(into, view);
    }
    if (view->options.images != IMAGES_NONE)
        text_images_add(into, view, "\n");
    add_notes(into, view, false);
    add_last_line(into, view);
    text_prefix_lines(into, view, start);
}

void text_render(const struct view *view, struct buffer *into)
{
    text_render_headline(view, into);
    text_render_opening(view, into);
    text_render_rest(view, into);
}

void text_render_heap(const struct view *view, struct buffer *into)
{
    size_t start = into->length;
    begin_headline(into, view);
    buffer_add(into, "heap ***\n");
    add_labels(into, view);
    text_heap_add(into, view);
    add_notes(into, view, true);
    buffer_format(into, "*** inquest: end of report, %" PRId64 " ms ***\n",
                  view->report->elapsed_ms);
    text_prefix_lines(into, view, start);
}
