#include "protocol/printable.h"

#include <stdbool.h>
#include <stdint.h>

static bool is_printable(uint32_t point)
{
    bool control = point < 0x20 || (point >= 0x7f && point < 0xa0);
    bool surrogate = point >= 0xd800 && point <= 0xdfff;
    bool breaks_or_reorders =
        (point >= 0x2028 && point <= 0x202e) || (point >= 0x2066 && point <= 0x2069);
    return !control && !surrogate && !breaks_or_reorders && point <= 0x10ffff;
}

size_t printable_length(const char *text)
{
    static const uint32_t least_by_length[] = {0, 0, 0x80, 0x800, 0x10000};
    const unsigned char *bytes = (const unsigned char *)text;
    if (bytes[0] < 0x80)
        return is_printable(bytes[0]);
    if (bytes[0] < 0xc0 || bytes[0] >= 0xf8)
        return 0;

    size_t length = 2 + (bytes[0] >= 0xe0) + (bytes[0] >= 0xf0);
    uint32_t point = bytes[0] & (0x7fU >> length);
    for (size_t i = 1; i < length; i++) {
        if ((bytes[i] & 0xc0) != 0x80)
            return 0;
        point = point << 6 | (bytes[i] & 0x3fU);
    }
    return point >= least_by_length[length] && is_printable(point) ? length : 0;
}
