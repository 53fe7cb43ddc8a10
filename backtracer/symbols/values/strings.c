#include "backtracer/symbols/values/strings.h"

#include <dwarf.h>

#include "backtracer/base/text/escape.h"
#include "backtracer/base/text/utf8.h"
#include "protocol/printable.h"

enum {
    STRING_MAX = 200, /* bytes of text */
    INNER_STRING_MAX = 64,
    NAME_SIZE_MAX = 128,
    TYPEDEFS_MAX = 32,
    CODE_POINT_MAX = 0x10ffff,
};

/* Those that C has a letter for. False for any other. */
static bool add_short_escape(struct buffer *text, uint32_t character, char quote)
{
    static const char escapes[][2] = {{'\n', 'n'}, {'\t', 't'}, {'\r', 'r'}, {'\\', '\\'}};
    char letter = character == (uint32_t)quote ? quote : '\0';
    for (size_t i = 0; i < COUNT_OF(escapes); i++) {
        if (character == (uint32_t)escapes[i][0])
            letter = escapes[i][1];
    }
    if (letter)
        buffer_format(text, "\\%c", letter);
    return letter;
}

/* Adds one character of UTF-8, and returns how many bytes it took. */
static size_t add_narrow(struct buffer *text, const char *bytes, char quote)
{
    if (add_short_escape(text, (uint8_t)*bytes, quote))
        return 1;
    size_t length = *bytes ? printable_length(bytes) : 0;
    if (length)
        buffer_append(text, bytes, length);
    else
        buffer_format(text, "\\x%02x", (uint8_t)*bytes);
    return MAX(length, 1);
}

static void add_wide(struct buffer *text, uint32_t point, char quote)
{
    char bytes[UTF8_LENGTH_MAX + 1] = {0};
    if (point <= CODE_POINT_MAX)
        utf8_encode(point, bytes);
    if (point < 0x80 || (*bytes && printable_length(bytes)))
        add_narrow(text, bytes, quote);
    else
        buffer_format(text, "\\u{%x}", point);
}

void strings_add_character(struct buffer *text, uint32_t character, size_t size)
{
    buffer_add(text, "'");
    if (size == 1)
        add_narrow(text, (char[]){(char)character, '\0'}, '\'');
    else
        add_wide(text, character, '\'');
    buffer_add(text, "'");
}

/* Adds the character that starts `units`, and returns how many of them it took. */
static size_t add_next(struct buffer *text, const uint32_t *units, size_t character_size)
{
    if (character_size == 1) {
        char bytes[UTF8_LENGTH_MAX + 1] = {0};
        for (size_t i = 0; i < UTF8_LENGTH_MAX; i++)
            bytes[i] = (char)units[i];
        return add_narrow(text, bytes, '"');
    }
    bool is_pair =
        character_size == 2 && units[0] >> 10 == 0xd800 >> 10 && units[1] >> 10 == 0xdc00 >> 10;
    add_wide(text, is_pair ? 0x10000 + ((units[0] & 0x3ff) << 10 | (units[1] & 0x3ff)) : units[0],
             '"');
    return is_pair ? 2 : 1;
}

void strings_print(struct printer *printer, struct object first, size_t character_size,
                   uint64_t length, enum string_end end)
{
    struct buffer *text = printer->text;
    size_t limit = printer->records ? INNER_STRING_MAX : STRING_MAX;
    /* A few more are read than can be shown, so that the last character is whole. */
    uint32_t units[STRING_MAX + 2 * UTF8_LENGTH_MAX] = {0};
    size_t count = 0;
    while (count < MIN(length, limit + UTF8_LENGTH_MAX) &&
           object_read(printer, object_at(first, count * character_size), &units[count],
                       character_size)) {
        if (end == STRING_ENDS_AT_NUL && !units[count])
            length = count;
        else
            count++;
    }
    if (count < length)
        units[count] = 0; /* a read that failed may have left something */

    size_t shown = 0, start = text->length;
    if (length && !count) {
        printer_add_missing(printer, first);
    } else {
        buffer_add(text, "\"");
        while (shown < count && text->length - start <= limit)
            shown += add_next(text, &units[shown], character_size);
        buffer_add(text, shown < length ? "\"" ELLIPSIS : "\"");
    }
    if (shown < length && end == STRING_ENDS_AT_LENGTH)
        printer_add_length(printer, length);
}

/* In C the wide ones are typedefs of integers. */
static bool is_called_wide(struct dwarf_entry type)
{
    for (int i = 0; i < TYPEDEFS_MAX; i++) {
        const char *name = dwarf_entry_name(type);
        if (name && (strcmp(name, "wchar_t") == 0 || strcmp(name, "char16_t") == 0 ||
                     strcmp(name, "char32_t") == 0))
            return true;
        if (!type_of(type, &type))
            break;
    }
    return false;
}

size_t strings_character_size(struct dwarf_entry type)
{
    struct dwarf_entry base = type;
    if (!type_peel(&base) || dwarf_tag(&base.die) != DW_TAG_base_type)
        return 0;
    uint64_t encoding = dwarf_entry_number(&base, DW_AT_encoding, 0), size = type_size(base);
    if (size != 1 && size != 2 && size != 4)
        return 0;
    bool is_character = encoding == DW_ATE_signed_char || encoding == DW_ATE_unsigned_char ||
                        encoding == DW_ATE_UTF || is_called_wide(type);
    return is_character ? size : 0;
}

bool strings_is_text(struct dwarf_entry type)
{
    const char *name = type_peel(&type) ? dwarf_entry_name(type) : NULL;
    return name && (type_size(type) > 1 || !strstr(name, "signed"));
}

void strings_add_capped(struct buffer *text, const char *name, size_t limit)
{
    AUTO_BUFFER struct buffer kept = {0};
    size_t length = strnlen(name, limit);
    while (length && ((uint8_t)name[length] & 0xc0) == 0x80)
        length--; /* not in the middle of a character */
    buffer_append(&kept, name, length);
    escape_for_terminal(text, buffer_text(&kept));
    buffer_add(text, name[length] ? ELLIPSIS : "");
}

bool strings_add_name(struct buffer *text, struct dwarf_entry entry)
{
    const char *name = dwarf_entry_name(entry);
    if (name)
        strings_add_capped(text, name, NAME_SIZE_MAX);
    return name;
}
