#include "backtracer/input/line_reader.h"

#include <string.h>
#include <unistr.h>

#include "backtracer/base/alloc.h"
#include "backtracer/input/report_finder.h"

enum {
    LONG_LINE_SIZE = 4 << 20,
    KEPT_END_SIZE = 64 << 10,
    UNIT_SIZE = sizeof(uint16_t),
    UTF8_PER_UNIT_MAX = 3,
    INCOMPLETE_CHARACTER = -2 /* from u16_mbtoucr */
};

static void drop_front(struct buffer *buffer, size_t size)
{
    if (!size)
        return;
    memmove(buffer->bytes, buffer->bytes + size, buffer->length - size);
    buffer_truncate(buffer, buffer->length - size);
}

/* iconv would need modules that a static program cannot load. Our CPUs are little-endian. */
static size_t decode_utf16(struct line_reader *reader)
{
    size_t count = reader->undecoded.length / UNIT_SIZE, used = 0, length = 0;
    AUTO_FREE uint16_t *units = alloc_zeroed(count + 1, UNIT_SIZE);
    AUTO_FREE uint8_t *text = alloc_zeroed(count + 1, UTF8_PER_UNIT_MAX);
    if (reader->encoding == ENCODING_UTF16_BIG)
        swab(reader->undecoded.bytes, units, (ssize_t)(count * UNIT_SIZE));
    else
        memcpy(units, reader->undecoded.bytes, count * UNIT_SIZE);
    while (used < count) {
        ucs4_t point;
        int taken = u16_mbtoucr(&point, units + used, count - used);
        if (taken == INCOMPLETE_CHARACTER)
            break;
        used += (size_t)MAX(taken, 1);
        length += (size_t)u8_uctomb(text + length, point, UTF8_PER_UNIT_MAX + 1);
    }
    buffer_append(&reader->text, text, length);
    return used * UNIT_SIZE;
}

static void decode(struct line_reader *reader, const void *bytes, size_t size)
{
    if (reader->encoding == ENCODING_UTF8) {
        buffer_append(&reader->text, bytes, size);
        return;
    }
    struct buffer *undecoded = &reader->undecoded;
    buffer_append(undecoded, bytes, size);
    if (undecoded->length < UNIT_SIZE)
        return;
    if (reader->encoding == ENCODING_UNKNOWN)
        reader->encoding = !memcmp(undecoded->bytes, "\xff\xfe", UNIT_SIZE) ? ENCODING_UTF16_LITTLE
                           : !memcmp(undecoded->bytes, "\xfe\xff", UNIT_SIZE) ? ENCODING_UTF16_BIG
                                                                              : ENCODING_UTF8;
    if (reader->encoding == ENCODING_UTF8)
        buffer_append(&reader->text, undecoded->bytes, undecoded->length);
    else
        drop_front(undecoded, decode_utf16(reader));
}

void line_reader_flush(struct line_reader *reader)
{
    if (!reader->text.length)
        return;
    reader->take(reader->argument, reader->text.bytes, reader->text.length);
    buffer_truncate(&reader->text, 0);
    reader->is_needed = false;
}

void line_reader_add(struct line_reader *reader, const void *bytes, size_t size)
{
    struct buffer *text = &reader->text;
    size_t searched = text->length, start = 0;
    decode(reader, bytes, size);
    for (char *newline; searched < text->length && (newline = memchr(text->bytes + searched, '\n',
                                                                     text->length - searched));) {
        *newline = '\0';
        searched = (size_t)(newline - text->bytes) + 1;
        reader->take(reader->argument, text->bytes + start, searched - 1 - start);
        start = searched;
    }
    drop_front(text, start);
    reader->is_needed &= !start;
    if (!reader->is_needed && text->length > LONG_LINE_SIZE) {
        reader->is_needed = reader->needs(reader->argument, text->bytes, text->length);
        drop_front(text, reader->is_needed ? 0 : text->length - KEPT_END_SIZE);
    }
    if (text->length > REPORT_TEXT_MAX)
        line_reader_flush(reader);
}

void line_reader_next_file(struct line_reader *reader)
{
    if (reader->encoding == ENCODING_UNKNOWN && reader->undecoded.length)
        buffer_append(&reader->text, reader->undecoded.bytes, reader->undecoded.length);
    buffer_deinit(&reader->undecoded);
    reader->encoding = ENCODING_UNKNOWN;
}

void line_reader_finish(struct line_reader *reader)
{
    line_reader_next_file(reader);
    line_reader_flush(reader);
    buffer_deinit(&reader->text);
}
