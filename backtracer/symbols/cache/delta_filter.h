/*
 * Makes a block easier to compress, by writing some of its 32-bit fields as differences.
 *
 * Much of .debug_info is offsets and addresses that creep upwards. No two are alike, but the steps
 * between them are. The filtered block says where each field is, so undoing it takes no DWARF, and
 * a poor choice of fields costs only space. docs/cache.md has the encoding.
 */
#pragma once

#include "backtracer/symbols/bytes/reader.h"

enum {
    DELTA_FIELD_SIZE = 4,
    DELTA_SERIES_COUNT = 8,
    DELTA_GROWTH_MAX = 2 /* times the size of the block */
};

struct delta_field {
    uint32_t offset; /* in the block */
    uint32_t series; /* it is written as its difference from the last field of that series */
};

/* The fields lie within `block`, in order, and do not overlap. Returns how much it wrote. */
size_t delta_filter_apply(struct reader block, const struct delta_field *fields, size_t count,
                          uint8_t *into);

/* False unless that gives exactly `size` bytes. */
bool delta_filter_undo(struct reader filtered, uint8_t *into, size_t size);
