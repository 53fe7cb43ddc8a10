#include "backtracer/symbols/cache/delta_filter.h"

#include "backtracer/base/macros.h"

enum {
    ESCAPE = 0xf7,
    ESCAPE_ITSELF = 0xff /* in place of a series */
};

static uint8_t *put_bytes(uint8_t *into, const uint8_t *from, const uint8_t *end)
{
    while (from < end) {
        uint8_t *after_escape = memccpy(into, from, ESCAPE, end - from);
        if (!after_escape)
            return into + (end - from);
        from += after_escape - into;
        into = after_escape;
        *into++ = ESCAPE_ITSELF;
    }
    return into;
}

static uint8_t *put_sleb128(uint8_t *into, int32_t value)
{
    for (; value < -64 || value >= 64; value >>= 7)
        *into++ = (value & 0x7f) | 0x80;
    *into++ = value & 0x7f;
    return into;
}

size_t delta_filter_apply(struct reader block, const struct delta_field *fields, size_t count,
                          uint8_t *into)
{
    uint32_t last[DELTA_SERIES_COUNT] = {0};
    const uint8_t *from = block.at;
    uint8_t *at = into;
    for (size_t i = 0; i < count; i++) {
        const uint8_t *field = block.at + fields[i].offset;
        uint32_t value, series = fields[i].series;
        memcpy(&value, field, DELTA_FIELD_SIZE);
        at = put_bytes(at, from, field);
        *at++ = ESCAPE;
        *at++ = series;
        at = put_sleb128(at, (int32_t)(value - last[series]));
        last[series] = value;
        from = field + DELTA_FIELD_SIZE;
    }
    return put_bytes(at, from, block.at + block.left) - into;
}

bool delta_filter_undo(struct reader filtered, uint8_t *into, size_t size)
{
    uint32_t last[DELTA_SERIES_COUNT] = {0};
    size_t done = 0;
    while (filtered.left) {
        const uint8_t *escape = memchr(filtered.at, ESCAPE, filtered.left);
        size_t length = escape ? (size_t)(escape - filtered.at) : filtered.left;
        if (length > size - done)
            return false;
        memcpy(into + done, filtered.at, length);
        done += length;
        if (!escape)
            break;
        reader_take(&filtered, length + 1);
        uint64_t series = reader_number(&filtered, 1);
        if (series == ESCAPE_ITSELF && done < size) {
            into[done++] = ESCAPE;
            continue;
        }
        if (series >= DELTA_SERIES_COUNT || size - done < DELTA_FIELD_SIZE)
            return false;
        last[series] += (uint32_t)reader_leb128(&filtered, true);
        memcpy(into + done, &last[series], DELTA_FIELD_SIZE);
        done += DELTA_FIELD_SIZE;
    }
    return done == size && !filtered.failed;
}
