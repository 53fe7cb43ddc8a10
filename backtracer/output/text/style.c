#include "backtracer/output/text/style.h"

#include <locale.h>
#include <string.h>
#include <wchar.h>

#include "backtracer/base/alloc.h"
#include "backtracer/base/text/escape.h"
#include "backtracer/base/text/sanitize.h"

enum {
    LOG_WIDTH = 120,
    NARROWEST = 40
};

void text_add(struct buffer *into, const struct view *view, const char *bytes)
{
    AUTO_BUFFER struct buffer sanitized = {0};
    if (view->options.sanitize) {
        sanitize_paths(&sanitized, bytes);
        bytes = buffer_text(&sanitized);
    }
    escape_for_terminal(into, bytes);
}

void text_set_style(struct buffer *into, const struct view *view, enum text_style style)
{
    /* Only the basic colours, which the user's theme keeps readable on its own background. */
    static const char *const sequences[] = {
        [STYLE_PLAIN] = "\033[0m",    [STYLE_STRONG] = "\033[0;1m",
        [STYLE_FAINT] = "\033[0;2m",  [STYLE_ALARM] = "\033[0;1;31m",
        [STYLE_DOUBT] = "\033[0;33m", [STYLE_FUNCTION] = "\033[0;1;36m",
        [STYLE_PATH] = "\033[0;32m",
    };
    if (view->options.color == WHEN_YES)
        buffer_add(into, sequences[style]);
}

void text_add_styled(struct buffer *into, const struct view *view, enum text_style style,
                     const char *bytes)
{
    if (style != STYLE_PLAIN)
        text_set_style(into, view, style);
    text_add(into, view, bytes);
    if (style != STYLE_PLAIN)
        text_set_style(into, view, STYLE_PLAIN);
}

void text_print(struct buffer *into, const struct view *view, enum text_style style,
                const char *format, ...)
{
    bool starts_line = *format == '\n';
    bool ends_line = format[strlen(format) - 1] == '\n';
    CLEANUP(arena_deinit) struct arena arena = {0};
    va_list arguments;
    va_start(arguments, format);
    char *text = arena_vformat(&arena, format, arguments);
    va_end(arguments);

    text[strlen(text) - ends_line] = '\0';
    buffer_append(into, "\n", starts_line);
    text_add_styled(into, view, style, text + starts_line);
    buffer_append(into, "\n", ends_line);
}

/* A report is UTF-8 whatever the locale. Where libc has no such locale, nothing is wide. */
static size_t character_width(const char *text)
{
    static locale_t utf8;
    if (!utf8)
        utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", NULL);
    locale_t before = uselocale(utf8);
    wchar_t character = 0;
    mbrtowc(&character, text, strnlen(text, MB_CUR_MAX), &(mbstate_t){0});
    int width = character ? wcwidth(character) : 1;
    uselocale(before);
    return width < 0 ? 1 : (size_t)width;
}

size_t text_width(const char *text)
{
    size_t width = 0;
    for (bool in_sequence = false; *text; text++) {
        unsigned char byte = (unsigned char)*text;
        if (in_sequence || byte == '\033')
            in_sequence = byte != 'm';
        else if (byte < 0x80)
            width++;
        else if (byte >= 0xc0)
            width += character_width(text);
    }
    return width;
}

size_t text_column(const struct buffer *into)
{
    const char *text = buffer_text(into);
    const char *line_break = memrchr(text, '\n', into->length);
    return text_width(line_break ? line_break + 1 : text);
}

void text_pad_to(struct buffer *into, size_t width)
{
    buffer_pad(into, less_or_zero(width, text_column(into)));
}

size_t text_room(const struct view *view)
{
    if (!view->width)
        return LOG_WIDTH;
    return MAX(less_or_zero(view->width, text_width(view->options.prefix)), NARROWEST);
}

void text_add_wrapped(struct buffer *into, const struct view *view, const char *words)
{
    /* One column is kept for a comma. */
    bool fits = text_column(into) + 1 + text_width(words) < text_room(view);
    buffer_format(into, "%s%s", fits ? " " : "\n    ", words);
}

void text_prefix_lines(struct buffer *into, const struct view *view, size_t start)
{
    if (!*view->options.prefix)
        return;
    AUTO_FREE char *lines = alloc_string(buffer_text(into) + start);
    buffer_truncate(into, start);
    char *rest = lines;
    for (const char *line; (line = strsep(&rest, "\n")) && rest;) {
        escape_for_terminal(into, view->options.prefix);
        buffer_format(into, "%s\n", line);
    }
}

void text_add_judged(struct buffer *into, const struct view *view, const struct verdict *verdict,
                     uint64_t number)
{
    AUTO_BUFFER struct buffer words = {0};
    verdict_format(&words, verdict, number);
    text_add(into, view, words.bytes);
}
