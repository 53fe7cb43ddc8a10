#include "backtracer/output/text/source.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>

#include "backtracer/base/alloc.h"
#include "backtracer/output/text/style.h"
#include "protocol/printable.h"

enum {
    FILE_SIZE_MAX = 16 << 20,
    LINE_SIZE_MAX = 4096,
    TAB_WIDTH = 4,
    NUMBER_WIDTH = 4,
    CODE_WIDTH_MIN = 20,
};

/* Opening a device or a FIFO can block, or do something. */
static FILE *open_source(const char *path, struct stat *status)
{
    if (stat(path, status) != 0 || !S_ISREG(status->st_mode) || !status->st_size ||
        status->st_size > FILE_SIZE_MAX)
        return NULL;
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    return fd < 0 ? NULL : alloc_check(fdopen(take_fd(&fd), "r"));
}

static void close_source(FILE **file)
{
    if (*file)
        fclose(*file);
}

static bool is_newer_than_report(const struct report *report, const struct stat *file)
{
    struct tm made = {0};
    return report->timestamp && strptime(report->timestamp, "%FT%T", &made) &&
           file->st_mtime > timegm(&made);
}

/* NULL if there is no reason to think that the source has changed. */
static const char *why_stale(const struct report *report, const struct report_image *image,
                             const struct stat *source)
{
    struct stat binary;
    if (image->fd >= 0 ? fstat(image->fd, &binary) : stat(image->path, &binary))
        return "the binary is not here to compare its age with";

    /* By the time a report is read back, another build may have taken the binary's path. */
    if (image->fd < 0 && is_newer_than_report(report, &binary))
        return "the binary is newer than the crash";

    int order = COMPARE(source->st_mtim.tv_sec, binary.st_mtim.tv_sec);
    bool is_newer = order ? order > 0 : source->st_mtim.tv_nsec > binary.st_mtim.tv_nsec;
    return is_newer ? "the file is newer than the binary" : NULL;
}

/* Keeps the start of a line that is too long. False at the end of the file. */
static bool read_line(FILE *file, char *line)
{
    size_t length = 0;
    int byte;
    while ((byte = getc_unlocked(file)) != EOF && byte != '\n') {
        if (length + 1 < LINE_SIZE_MAX)
            line[length++] = (char)byte;
    }
    bool found = length || byte != EOF;
    while (length && strchr(" \t\r", line[length - 1]))
        length--;
    line[length] = '\0';
    return found;
}

/* The first `size` bytes as they are shown. Compilers count columns in bytes. */
static void expand(struct buffer *into, const struct view *view, const char *line, size_t size)
{
    AUTO_FREE char *copy = alloc_check(strndup(line, size));
    char *rest = copy;
    size_t column = 0;
    for (const char *piece; (piece = strsep(&rest, "\t"));) {
        size_t start = into->length;
        text_add(into, view, piece);
        column += text_width(buffer_text(into) + start);
        size_t spaces = rest ? TAB_WIDTH - column % TAB_WIDTH : 0;
        buffer_pad(into, spaces);
        column += spaces;
    }
}

/* Adds the part of `shown` that lies in `width` columns after the first `skipped`. */
static void add_window(struct buffer *into, const char *shown, size_t skipped, size_t width)
{
    buffer_add(into, skipped && *shown ? "..." : "");
    for (size_t column = 0; *shown;) {
        char character[8] = {0};
        size_t length = MAX(printable_length(shown), 1);
        memcpy(character, shown, length);
        shown += length;
        column += text_width(character);
        if (column > skipped + width) {
            buffer_add(into, "...");
            return;
        }
        if (column > skipped)
            buffer_add(into, character);
    }
}

static void add_line(struct buffer *into, const struct view *view,
                     const struct source_excerpt *excerpt, uint32_t number, const char *line)
{
    const struct source_call *call = excerpt->call;
    size_t digits = (size_t)snprintf(NULL, 0, "%u", call->line + excerpt->context);
    size_t gutter = excerpt->indent + MAX(digits, NUMBER_WIDTH);
    size_t width = MAX(less_or_zero(text_room(view), gutter + strlen(" | ...")), CODE_WIDTH_MIN);

    AUTO_BUFFER struct buffer shown = {0}, before_mark = {0};
    expand(&shown, view, line, SIZE_MAX);
    bool has_mark = number == call->line && call->column && call->column <= strlen(line);
    if (has_mark)
        expand(&before_mark, view, line, call->column - 1);
    size_t mark = text_width(buffer_text(&before_mark));
    size_t skipped = mark >= width ? mark - width / 2 : 0;
    width -= skipped ? strlen("...") : 0;

    text_print(into, view, STYLE_FAINT, "%*u |", (int)gutter, number);
    buffer_add(into, *line ? " " : "");
    text_set_style(into, view,
                   number == call->line && excerpt->context ? STYLE_STRONG : STYLE_PLAIN);
    add_window(into, buffer_text(&shown), skipped, width);
    text_set_style(into, view, STYLE_PLAIN);
    buffer_add(into, "\n");
    if (!has_mark)
        return;
    text_print(into, view, STYLE_FAINT, "%*s |", (int)gutter, "");
    buffer_format(into, " %*s", (int)(mark - skipped + (skipped ? strlen("...") : 0)), "");
    text_print(into, view, STYLE_ALARM, "^\n");
}

bool text_source_render(const struct view *view, const struct source_excerpt *excerpt,
                        struct buffer *into)
{
    const struct source_call *call = excerpt->call;
    struct stat status;
    CLEANUP(close_source) FILE *file = open_source(call->file, &status);
    const struct report *report = view->report;
    /* Only at a crash is our directory the program's. */
    bool is_located = excerpt->is_script
                          ? *call->file == '/' || (report->kind == REPORT_CRASH && !report->source)
                          : excerpt->image != NULL;
    if (!file || !call->line || !is_located)
        return true;
    const char *problem = NULL;
    if (!excerpt->is_script)
        problem = why_stale(report, excerpt->image, &status);
    else if (is_newer_than_report(report, &status))
        problem = "the file is newer than the report";
    if (problem) {
        text_pad_to(into, excerpt->indent);
        text_print(into, view, STYLE_DOUBT, "(no source: %s)\n", problem);
        return false;
    }

    size_t start = into->length;
    char line[LINE_SIZE_MAX];
    uint32_t number = 0;
    while (number < call->line + excerpt->context && read_line(file, line)) {
        if (++number + excerpt->context >= call->line)
            add_line(into, view, excerpt, number, line);
    }
    if (number < call->line) /* so it is not the file that was compiled */
        buffer_truncate(into, start);
    return true;
}
