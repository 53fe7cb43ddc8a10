#include "backtracer/output/text/registers.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "backtracer/output/text/shorten.h"
#include "backtracer/output/text/style.h"

enum {
    NAME_WIDTH = 8,
    CELL_WIDTH = NAME_WIDTH + 1 + 16,
    CELLS_PER_LINE_MAX = 4,
    BYTES_PER_LINE = 16,
    BYTES_INDENT = NAME_WIDTH + 1,
};

static void add_cell(struct buffer *into, const struct view *view,
                     const struct report_register *shown)
{
    buffer_pad(into, (NAME_WIDTH - strnlen(shown->name, NAME_WIDTH)));
    text_add(into, view, shown->name);
    if (!shown->verdict.is_shown) {
        buffer_add(into, " ");
        text_add_judged(into, view, &shown->verdict, shown->value);
        return;
    }
    char digits[sizeof "0123456789abcdef"];
    snprintf(digits, sizeof digits, "%016" PRIx64, shown->value);
    size_t zeros = MIN(strspn(digits, "0"), strlen(digits) - 1);
    text_print(into, view, STYLE_FAINT, " %.*s", (int)zeros, digits);
    buffer_add(into, digits + zeros);
}

static void add_memory(struct buffer *into, const struct view *view, const char *hex)
{
    size_t size = strspn(hex, "0123456789abcdefABCDEF") / 2;
    for (size_t first = 0; first < size; first += BYTES_PER_LINE) {
        char characters[BYTES_PER_LINE + 1] = {0};
        text_pad_to(into, BYTES_INDENT);
        for (size_t i = first; i < MIN(size, first + BYTES_PER_LINE); i++) {
            const char pair[] = {hex[2 * i], hex[2 * i + 1], '\0'};
            long byte = strtol(pair, NULL, 16);
            characters[i - first] = (char)(byte >= ' ' && byte <= '~' ? byte : '.');
            buffer_format(into, "%s ", pair);
        }
        text_pad_to(into, BYTES_INDENT + 3 * BYTES_PER_LINE + 1);
        text_print(into, view, STYLE_FAINT, "%s\n", characters);
    }
}

static void add_line(struct buffer *into, const struct view *view,
                     const struct report_register *shown)
{
    add_cell(into, view, shown);
    const char *remark = shown->points_to ? shown->points_to : shown->verdict.poison;
    if (remark) {
        AUTO_BUFFER struct buffer target = {0};
        buffer_add(into, "  ");
        shorten_name(&target, remark, less_or_zero(text_room(view), text_column(into)));
        text_add_styled(into, view, STYLE_PATH, buffer_text(&target));
    }
    buffer_add(into, "\n");
    if (shown->memory)
        add_memory(into, view, shown->memory);
}

static bool needs_own_line(const struct report_register *shown)
{
    return shown->points_to || shown->memory || shown->verdict.poison || !shown->verdict.is_shown;
}

void text_registers_add(struct buffer *into, const struct view *view,
                        const struct report_thread *thread)
{
    text_print(into, view, STYLE_STRONG, "Registers of thread %d", thread->tid);

    size_t per_line = MIN(text_room(view) / CELL_WIDTH, CELLS_PER_LINE_MAX);
    for (size_t i = 0, cells = 0; i < thread->register_count; i++) {
        if (needs_own_line(&thread->registers[i]))
            continue;
        buffer_add(into, cells++ % per_line ? "" : "\n");
        add_cell(into, view, &thread->registers[i]);
    }
    buffer_add(into, "\n");
    bool withholds_some = false;
    for (size_t i = 0; i < thread->register_count; i++) {
        if (needs_own_line(&thread->registers[i]))
            add_line(into, view, &thread->registers[i]);
        withholds_some |= !thread->registers[i].verdict.is_shown;
    }
    if (withholds_some && thread->crashed)
        text_print(into, view, STYLE_FAINT, "  For the values in <>, set memory=yes.\n");
}
