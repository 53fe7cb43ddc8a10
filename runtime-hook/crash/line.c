#include "runtime-hook/crash/line.h"

#include <stdarg.h>

#include "protocol/printable.h"

struct line line_init(char *storage, size_t capacity)
{
    storage[0] = '\0';
    return (struct line){.bytes = storage, .capacity = capacity};
}

static void add_byte(struct line *line, char byte)
{
    if (line->length + 1 < line->capacity) {
        line->bytes[line->length++] = byte;
        line->bytes[line->length] = '\0';
    }
}

static void add_text(struct line *line, const char *text)
{
    while (*text)
        add_byte(line, *text++);
}

static void add_number(struct line *line, uint64_t number, unsigned base, int width)
{
    if (number >= base || width > 1)
        add_number(line, number / base, base, width - 1);
    add_byte(line, "0123456789abcdef"[number % base]);
}

static void add_escaped(struct line *line, const char *text)
{
    while (*text) {
        size_t length = printable_length(text);
        if (line->in_json && (!length || *text == '"' || *text == '\\'))
            add_byte(line, '\\');
        if (!length) {
            add_text(line, "\\x");
            add_number(line, (unsigned char)*text++, 16, 2);
        }
        while (length--)
            add_byte(line, *text++);
    }
}

void line_format(struct line *line, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    for (; *format; format++) {
        if (*format != '%') {
            add_byte(line, *format);
            continue;
        }
        format++;
        int width = *format >= '1' && *format <= '9' ? *format++ - '0' : 1;
        if (*format == 's')
            add_text(line, va_arg(arguments, const char *));
        else if (*format == 'q')
            add_escaped(line, va_arg(arguments, const char *));
        else
            add_number(line, va_arg(arguments, uint64_t), *format == 'x' ? 16 : 10, width);
    }
    va_end(arguments);
}

static int64_t days_in_month(int64_t year, int64_t month)
{
    static const uint8_t days[] = {31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31};
    bool leap = year % 4 == 0 && (year % 100 != 0 || year % 400 == 0);
    return days[month - 1] + (month == 2 && leap);
}

void line_add_time(struct line *line, int64_t realtime_ns, bool for_file_name)
{
    int64_t milliseconds = realtime_ns / 1000000;
    int64_t seconds = milliseconds / 1000;
    int64_t year = 1970;
    int64_t month = 1;
    int64_t day = seconds / 86400;
    while (day >= days_in_month(year, month)) {
        day -= days_in_month(year, month);
        year += month == 12;
        month = month % 12 + 1;
    }
    line_format(line, for_file_name ? "%d%2d%2dT%2d%2d%2d.%3dZ" : "%d-%2d-%2dT%2d:%2d:%2d.%3dZ",
                year, month, day + 1, seconds / 3600 % 24, seconds / 60 % 60, seconds % 60,
                milliseconds % 1000);
}
