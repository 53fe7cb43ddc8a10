#include "backtracer/inspect/runtimes/python/objects.h"

#include <string.h>

enum {
    UTF8_MAX = 4,
    DIGIT_BITS = 30,
    REPLACEMENT_CHARACTER = 0xfffd,
};

bool python_spend(struct python *python, uint64_t steps)
{
    if (steps > python->steps_left ||
        deadline_passed(python->reading->inspection->snapshot->deadline))
        python->steps_left = 0;
    else
        python->steps_left -= steps;
    return python->steps_left > 0;
}

uint64_t python_field(const struct python *python, uint64_t base, int64_t offset, size_t size)
{
    uint64_t value = 0;
    return base && page_cache_read(python->memory, base + offset, &value, size) ? value : 0;
}

uint64_t python_word(const struct python *python, uint64_t base, int64_t offset)
{
    return python_field(python, base, offset, sizeof(uint64_t));
}

bool python_is(const struct python *python, uint64_t object, enum python_type type)
{
    return object % sizeof(uint64_t) == 0 && python->types[type] &&
           python_word(python, object, python->layout.object_type) == python->types[type];
}

static size_t encode(uint32_t point, char *into)
{
    /* Python keeps a byte of a path that is not UTF-8 as one of these surrogates. */
    if (point < 0x80 || (point >= 0xdc80 && point <= 0xdcff)) {
        *into = (char)point;
        return 1;
    }
    if (point > 0x10ffff || (point >= 0xd800 && point <= 0xdfff))
        point = REPLACEMENT_CHARACTER;
    size_t size = point < 0x800 ? 2 : 3 + (point >= 0x10000);
    for (size_t i = size - 1; i > 0; i--, point >>= 6)
        into[i] = (char)(0x80 | (point & 0x3f));
    *into = (char)(0xff00 >> size | point);
    return size;
}

const char *python_string(const struct python *python, uint64_t string)
{
    const struct python_layout *layout = &python->layout;
    if (!python_is(python, string, PYTHON_STRING))
        return NULL;
    uint64_t state = python_field(python, string, layout->string_state, sizeof(uint32_t));
    size_t width = state >> layout->kind_shift & 7;
    if (!(state >> layout->compact_shift & 1) || (width != 1 && width != 2 && width != 4))
        return NULL;

    uint64_t start = state >> layout->ascii_shift & 1 ? layout->ascii_data : layout->wide_data;
    uint64_t length = python_word(python, string, layout->object_size);
    length = MIN(length, (uint64_t)SCRIPT_TEXT_MAX);
    uint8_t units[SCRIPT_TEXT_MAX * sizeof(uint32_t)];
    if (!page_cache_read(python->memory, string + start, units, length * width))
        return NULL;

    char text[SCRIPT_TEXT_MAX];
    size_t used = 0;
    for (size_t i = 0; i < length && used + UTF8_MAX < sizeof text; i++) {
        uint32_t point = 0;
        memcpy(&point, units + i * width, width);
        if (!point)
            return NULL; /* a damaged length would lead on into other objects */
        used += encode(point, text + used);
    }
    text[used] = '\0';
    return arena_string(&python->reading->inspection->report->arena, text);
}

uint64_t python_integer(const struct python *python, uint64_t integer)
{
    if (!python_is(python, integer, PYTHON_INTEGER))
        return 0;
    uint64_t count = python_word(python, integer, python->layout.object_size);
    if (python->layout.minor >= 12) /* a sign and a flag lie below the count */
        count = count & 3 ? 0 : count >> 3;
    uint64_t digits = integer + python->layout.object_size + sizeof count;
    uint64_t value = 0;
    for (int64_t i = count <= 3 ? (int64_t)count - 1 : -1; i >= 0; i--) {
        if (value >> (64 - DIGIT_BITS))
            return 0;
        value = value << DIGIT_BITS | python_field(python, digits, i * 4, sizeof(uint32_t));
    }
    return value;
}
