/* From a code point to its bytes. The C library would need a UTF-8 locale for it. */
#pragma once

#include <stddef.h>
#include <stdint.h>

enum {
    UTF8_LENGTH_MAX = 4
};

/* Returns how many bytes it wrote. */
static inline size_t utf8_encode(uint32_t point, char *into)
{
    static const uint8_t leads[] = {0, 0xc0, 0xe0, 0xf0};
    size_t rest = (point >= 0x80) + (point >= 0x800) + (point >= 0x10000);
    into[0] = (char)(leads[rest] | point >> 6 * rest);
    for (size_t i = 1; i <= rest; i++)
        into[i] = (char)(0x80 | (point >> 6 * (rest - i) & 0x3f));
    return rest + 1;
}
