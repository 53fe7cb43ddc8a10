#include "backtracer/output/destinations/summary.h"

#include <string.h>

#include "backtracer/output/text/text.h"
#include "backtracer/report/script_frames.h"

enum {
    SUMMARY_MAX = 4096,
    SUMMARY_FRAMES = 16,
    MESSAGE_MAX = 512,
    LINE_HEAD = 200,
    LINE_TAIL = 100,
};

static const char ellipsis[] = "...";

static const char *character_start(const char *at)
{
    while ((*at & 0xc0) == 0x80)
        at--;
    return at;
}

/* A long line loses its middle, since a frame's file and line are at its end. */
static void add_line(struct buffer *into, const char *start, const char *end)
{
    if (end - start > LINE_HEAD + LINE_TAIL + (ptrdiff_t)sizeof ellipsis) {
        buffer_append(into, start, (size_t)(character_start(start + LINE_HEAD) - start));
        buffer_add(into, ellipsis);
        start = character_start(end - LINE_TAIL);
    }
    buffer_append(into, start, (size_t)(end - start));
    buffer_add(into, "\n");
}

/* A message of many lines would leave no room for a frame. */
static const char *shortened(struct buffer *storage, const char *message)
{
    if (!message || strlen(message) <= MESSAGE_MAX)
        return message;
    buffer_append(storage, message, MESSAGE_MAX);
    buffer_add(storage, ellipsis);
    return storage->bytes;
}

void summary_render(const struct view *view, struct buffer *into)
{
    AUTO_BUFFER struct buffer abort_message = {0};
    AUTO_BUFFER struct buffer what = {0};
    struct report report = *view->report;
    report.abort_message = shortened(&abort_message, report.abort_message);
    report.exception.what = shortened(&what, report.exception.what);

    struct view brief = *view;
    brief.report = &report;
    brief.options.prefix = "";
    brief.options.color = WHEN_NO;
    brief.options.source = SOURCE_NO;
    brief.options.registers = REGISTERS_NONE;
    brief.options.variables = VARIABLES_NO;
    brief.options.limit = SUMMARY_FRAMES + 1; /* and the count of the rest */
    brief.options.top = 0;
    /* An interpreter's own frames would take all the room. */
    const struct stack *stack = report.thread_count ? &report.threads[0]->stack : NULL;
    if (stack && script_frames_find(stack, 0) < stack->count) {
        brief.options.preset = PRESET_FRIENDLY;
        brief.options.limit += (int64_t)script_frames_find(stack, 0);
    }

    AUTO_BUFFER struct buffer text = {0};
    text_render_headline(&brief, &text);
    if (report.fingerprint)
        buffer_format(&text, "Fingerprint: %s\n", report.fingerprint);
    text_render_opening(&brief, &text);

    size_t limit = into->length + SUMMARY_MAX;
    for (const char *at = text.bytes, *end; (end = strchr(at, '\n')); at = end + 1) {
        size_t before = into->length;
        add_line(into, at, end);
        if (into->length > limit) {
            buffer_truncate(into, before);
            return;
        }
    }
}
