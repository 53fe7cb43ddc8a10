#include "protocol/printable.h"

#include <stdbool.h>
#include <stdint.h>

static bool is_printable(uint32_t point)
{
    /* Between them lie the controls, what breaks or reorders a line, and the surrogates. */
    static const uint32_t ranges[][2] = {
        {0x20, 0x7e}, {0xa0, 0x2027}, {0x202f, 0x2065}, {0x206a, 0xd7ff}, {0xe000, 0x10ffff},
    };
    for (size_t i = 0; i < sizeof ranges / sizeof *ranges; i++) {
        if (point <= ranges[i][1])
            return point >= ranges[i][0];
    }
    return false;
}

size_t printable_length(const char *text)
{
    static const uint32_t least_by_length[] = {0, 0, 0x80, 0x800, 0x10000};
    const unsigned char *bytes = (const unsigned char *)text;
    size_t length = 1;
    uint32_t point = bytes[0];
    if (point >= 0x80) {
        length = (size_t)__builtin_clz(~(point << 24)); /* it has a leading 1 for each byte */
        if (length == 1 || length > 4)
            return 0;
        point &= 0x7fU >> length;
    }
    for (size_t i = 1; i < length; i++) {
        if ((bytes[i] & 0xc0) != 0x80)
            return 0;
        point = point << 6 | (bytes[i] & 0x3fU);
    }
    return point >= least_by_length[length] && is_printable(point) ? length : 0;
}
