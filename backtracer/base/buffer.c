#include "backtracer/base/buffer.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "backtracer/base/alloc.h"

enum {
    FIRST_SIZE = 120,
    FORMAT_GUESS = 128,
    READ_CHUNK = 16 * 1024
};

char *buffer_reserve(struct buffer *buffer, size_t size)
{
    size_t needed = buffer->length + size + 1;
    if (needed > buffer->capacity)
        buffer->bytes = alloc_grow(buffer->bytes, &buffer->capacity, MAX(needed, FIRST_SIZE), 1);
    return buffer->bytes + buffer->length;
}

void buffer_deinit(struct buffer *buffer)
{
    free(buffer->bytes);
    *buffer = (struct buffer){0};
}

const char *buffer_text(const struct buffer *buffer)
{
    return buffer->bytes ? buffer->bytes : "";
}

void buffer_truncate(struct buffer *buffer, size_t length)
{
    buffer->length = length;
    if (buffer->bytes)
        buffer->bytes[length] = '\0';
}

void buffer_add_number(struct buffer *buffer, const char *prefix, uint64_t number, unsigned base)
{
    char digits[64];
    size_t first = sizeof digits;
    do
        digits[--first] = "0123456789abcdef"[number % base];
    while (number /= base);
    buffer_add(buffer, prefix);
    buffer_append(buffer, digits + first, sizeof digits - first);
}

void buffer_format(struct buffer *buffer, const char *format, ...)
{
    for (size_t room = FORMAT_GUESS;;) {
        char *end = buffer_reserve(buffer, room);
        va_list arguments;
        va_start(arguments, format);
        int length = vsnprintf(end, room + 1, format, arguments);
        va_end(arguments);
        if (length <= (int)room) {
            buffer_truncate(buffer, buffer->length + (size_t)MAX(length, 0));
            return;
        }
        room = (size_t)length;
    }
}

int buffer_read(struct buffer *buffer, int fd, size_t limit)
{
    for (size_t total = 0; total <= limit;) {
        ssize_t got = TEMP_FAILURE_RETRY(read(fd, buffer_reserve(buffer, READ_CHUNK), READ_CHUNK));
        buffer_truncate(buffer, buffer->length + (size_t)MAX(got, 0));
        if (got <= 0)
            return got < 0 ? errno : 0;
        total += (size_t)got;
    }
    return EFBIG;
}
