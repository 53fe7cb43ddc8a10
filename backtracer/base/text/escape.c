#include "backtracer/base/text/escape.h"

#include <stdbool.h>

#include "protocol/printable.h"

static void escape(struct buffer *into, const char *bytes, bool keep_controls)
{
    const char *run = bytes;
    while (*bytes) {
        unsigned char first = (unsigned char)*bytes;
        bool is_plain = first < 0x7f && (first >= ' ' || keep_controls);
        size_t length = is_plain ? 1 : printable_length(bytes);
        if (length) {
            bytes += length;
            continue;
        }
        buffer_append(into, run, (size_t)(bytes - run));
        buffer_format(into, "\\x%02x", first);
        run = ++bytes;
    }
    buffer_append(into, run, (size_t)(bytes - run));
}

void escape_for_terminal(struct buffer *into, const char *bytes)
{
    escape(into, bytes, false);
}

void escape_for_json(struct buffer *into, const char *bytes)
{
    escape(into, bytes, true);
}
