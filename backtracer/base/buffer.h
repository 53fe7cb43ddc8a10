/* Growing text. A zeroed buffer is empty and ready. Fails as alloc.h describes. */
#pragma once

#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include "backtracer/base/macros.h"

struct buffer {
    char *bytes; /* NUL-terminated, or NULL before the first append */
    size_t length;
    size_t capacity;
};

#define AUTO_BUFFER CLEANUP(buffer_deinit)

void buffer_deinit(struct buffer *buffer);

/* Never NULL. */
const char *buffer_text(const struct buffer *buffer);

void buffer_truncate(struct buffer *buffer, size_t length);

/* Returns the end of the text, with room there for `size` bytes and a NUL. */
char *buffer_reserve(struct buffer *buffer, size_t size);

/* Returns `size` more bytes of text, to be filled in. Inline, as each frame's line takes a dozen.
 */
static inline char *buffer_extend(struct buffer *buffer, size_t size)
{
    char *end = buffer->length + size < buffer->capacity ? buffer->bytes + buffer->length
                                                         : buffer_reserve(buffer, size);
    buffer->length += size;
    end[size] = '\0';
    return end;
}

static inline void buffer_append(struct buffer *buffer, const void *bytes, size_t size)
{
    char *end = buffer_extend(buffer, size);
    if (size) /* or `bytes` may be NULL */
        memcpy(end, bytes, size);
}

static inline void buffer_add(struct buffer *buffer, const char *text)
{
    buffer_append(buffer, text, strlen(text));
}

static inline void buffer_pad(struct buffer *buffer, size_t spaces)
{
    memset(buffer_extend(buffer, spaces), ' ', spaces);
}

PRINTF_LIKE(2) void buffer_format(struct buffer *buffer, const char *format, ...);

/* For what is done once for each frame, where printf would cost more than the unwinding. */
void buffer_add_number(struct buffer *buffer, const char *prefix, uint64_t number, unsigned base);

/* Appends what `fd` holds, up to `limit` bytes. Returns 0, EFBIG past the limit, or an errno. */
int buffer_read(struct buffer *buffer, int fd, size_t limit);
