#include "runtime-hook/sys/line.h"

#include <stdarg.h>

#include "protocol/printable.h"

static void add_byte(struct line *line, char byte)
{
    if (line->length + 1 < line->capacity)
        line->bytes[line->length++] = byte;
}

static void add_number(struct line *line, uint64_t number, unsigned base, int width)
{
    if (number >= base || width > 1)
        add_number(line, number / base, base, width - 1);
    add_byte(line, "0123456789abcdef"[number % base]);
}

static void add_text(struct line *line, const char *text, char conversion)
{
    while (*text) {
        size_t length = conversion == 's' ? 1 : printable_length(text);
        if (conversion == 'j' && (!length || *text == '"' || *text == '\\'))
            add_byte(line, '\\');
        if (!length)
            line_format(line, "\\x%2x", (int64_t)(unsigned char)*text++);
        while (length--)
            add_byte(line, *text++);
    }
}

/* With years that start in March, a leap day comes last and the months follow a pattern. */
static void find_date(unsigned days_since_1970, unsigned date[3])
{
    const unsigned days_in_400_years = 146097;
    const unsigned days_in_4_years = 1461;
    const unsigned days_in_5_months = 153;
    unsigned quarter_days = 4 * (days_since_1970 + 719468) + 3; /* since March of the year 0 */
    unsigned century = quarter_days / days_in_400_years;
    quarter_days = quarter_days % days_in_400_years | 3;
    unsigned fifth_days = 5 * (quarter_days % days_in_4_years / 4) + 2;
    unsigned months_since_january = fifth_days / days_in_5_months + 2;
    date[0] = 100 * century + quarter_days / days_in_4_years + months_since_january / 12;
    date[1] = months_since_january % 12 + 1;
    date[2] = fifth_days % days_in_5_months / 5 + 1;
}

static void add_time(struct line *line, uint64_t time, const char *separators)
{
    static const uint16_t units[] = {24, 60, 60, 1000};
    unsigned fields[7]; /* from the year down to the millisecond */
    time /= 1000000;
    for (size_t i = 4; i-- > 0; time /= units[i])
        fields[3 + i] = time % units[i];
    find_date(time, fields);
    for (size_t i = 0; i < 7; i++) {
        add_number(line, fields[i], 10, i == 6 ? 3 : 2);
        if (separators[i] != ' ')
            add_byte(line, separators[i]);
    }
}

/* Returns false for 0 and for an empty text. */
static bool add_value(struct line *line, char conversion, int width, uint64_t value)
{
    if (conversion == 'd' || conversion == 'x') {
        add_number(line, value, conversion == 'x' ? 16 : 10, width);
    } else if (conversion == 't' || conversion == 'f') {
        add_time(line, value, conversion == 't' ? "--T::.Z" : "  T  .Z");
    } else {
        add_text(line, (const char *)value, conversion);
        return *(const char *)value;
    }
    return value;
}

/* Every CPU that we support passes a pointer as it does a 64-bit number. */
static size_t add_formatted(struct line *line, const char *format, va_list arguments)
{
    uint16_t group_start = 0;
    int is_group_kept = 0; /* -1 until its first value */
    for (char byte; (byte = *format++);) {
        if (byte == '<') {
            group_start = line->length;
            is_group_kept = -1;
        } else if (byte == '>') {
            line->length = is_group_kept ? line->length : group_start;
        } else if (byte == '%') {
            int width = *format <= '9' ? *format++ - '0' : 1;
            bool is_set = add_value(line, *format++, width, va_arg(arguments, uint64_t));
            is_group_kept = is_group_kept < 0 ? is_set : is_group_kept;
        } else {
            add_byte(line, byte);
        }
    }
    line->bytes[line->length] = '\0';
    return line->length;
}

void line_format(struct line *line, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    add_formatted(line, format, arguments);
    va_end(arguments);
}

size_t line_print(char *text, size_t capacity, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    size_t length = add_formatted(&(struct line){text, 0, capacity}, format, arguments);
    va_end(arguments);
    return length;
}
