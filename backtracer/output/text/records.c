#include "backtracer/output/text/records.h"

#include <inttypes.h>
#include <string.h>

#include "backtracer/output/text/stack.h"
#include "backtracer/output/text/style.h"

static void add_omitted(struct buffer *into, const struct view *view, int64_t count)
{
    if (count > 0)
        text_print(into, view, STYLE_FAINT, "  ... %" PRId64 " mark%s omitted\n", count,
                   count == 1 ? "" : "s");
}

static void add_indented_stack(struct buffer *into, const struct view *view,
                               const struct stack *stack)
{
    static const char indent[] = "   ";
    struct view narrower = *view;
    if (narrower.width > strlen(indent))
        narrower.width -= strlen(indent);
    AUTO_BUFFER struct buffer lines = {0};
    CLEANUP(text_cells_deinit) struct text_cells cells;
    text_cells_init(&cells, &narrower);
    text_stack_render(&cells, stack, false, &lines);
    for (const char *line = lines.bytes, *end; (end = strchr(line, '\n')); line = end + 1)
        buffer_format(into, "%s%.*s\n", indent, (int)(end - line), line);
}

static void add_journal(struct buffer *into, const struct view *view,
                        const struct report_journal *journal)
{
    text_print(into, view, STYLE_STRONG, "\nJournal \"%s\"", journal->name);
    buffer_add(into, ", oldest first\n");

    int64_t previous = 0;
    for (size_t i = 0; i < journal->entry_count; i++) {
        const struct report_entry *entry = &journal->entries[i];
        add_omitted(into, view, entry->number - previous - 1);
        previous = entry->number;
        buffer_format(into, "  %" PRId64 ". ", entry->number);
        text_add_styled(into, view, STYLE_STRONG, entry->label);
        buffer_format(into, ", in thread %d\n", entry->tid);
        add_indented_stack(into, view, &entry->stack);
        if (entry->is_cut)
            text_print(into, view, STYLE_FAINT, "     ... outer frames not recorded\n");
    }
    add_omitted(into, view, journal->omitted - (previous - (int64_t)journal->entry_count));
}

static void add_titled_stack(struct buffer *into, const struct view *view, const char *title,
                             int32_t tid, const struct stack *stack)
{
    if (!stack->count)
        return;
    text_print(into, view, STYLE_STRONG, "\n%s", title);
    if (tid)
        buffer_format(into, " by thread %d", tid);
    buffer_add(into, "\n");
    CLEANUP(text_cells_deinit) struct text_cells cells;
    text_cells_init(&cells, view);
    text_stack_render(&cells, stack, false, into);
}

static void add_misuse(struct buffer *into, const struct view *view, const struct misuse *misuse)
{
    if (!misuse->kind)
        return;
    /* Otherwise that is the stack of the crash. */
    if (misuse->evidence != MISUSE_FREEING)
        add_titled_stack(into, view, "Freed again", 0, &misuse->freed_again_at);
    add_titled_stack(into, view, misuse->kind == MISUSE_DOUBLE_FREE ? "First freed" : "Freed",
                     misuse->freed_by, &misuse->freed_at);
    add_titled_stack(into, view, "Allocated", 0, &misuse->allocated_at);
}

void text_records_add(struct buffer *into, const struct view *view)
{
    const struct report *report = view->report;
    add_misuse(into, view, &report->cause.misuse);
    for (size_t i = 0; i < report->journal_count; i++)
        add_journal(into, view, &report->journals[i]);
    if (report->annotation_count)
        text_print(into, view, STYLE_STRONG, "\nAnnotations\n");
    for (size_t i = 0; i < report->annotation_count; i++)
        text_print(into, view, STYLE_PLAIN, "  %s: %s\n", report->annotations[i].key,
                   report->annotations[i].value);
}
