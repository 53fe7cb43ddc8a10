/*
 * The two formats in which an excerpt is written. A file is its head, and then the bytes of each
 * piece that has any, at the offset that the head gives it.
 */
#pragma once

#include "backtracer/output/memory_files/excerpt.h"

/* `offsets` has room for every piece, and they rise. */
typedef void layout_maker(const struct excerpt *excerpt, struct buffer *head, uint64_t *offsets);

layout_maker core_lay_out;
/* It takes the signatures off return addresses in the pieces, so a core is written first. */
layout_maker minidump_lay_out;

static inline void layout_align(struct buffer *head, size_t alignment)
{
    while (head->length % alignment)
        buffer_append(head, "", 1);
}
