/*
 * Bounds-checked reading of untrusted little-endian bytes.
 *
 * A read past the end gives zero or "", and leaves the reader failed and empty for good. So a
 * parser checks once, after a group of reads, and a loop over a failed reader ends.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

struct reader {
    const uint8_t *at;
    size_t left;
    bool failed;
};

static inline struct reader reader_over(const void *bytes, size_t size)
{
    return (struct reader){.at = bytes, .left = size};
}

static inline void reader_fail(struct reader *reader)
{
    reader->left = 0;
    reader->failed = true;
}

/* Moves past the next `size` bytes, and returns a reader of those alone. */
static inline struct reader reader_take(struct reader *reader, uint64_t size)
{
    if (size > reader->left)
        reader_fail(reader);
    if (reader->failed || size == 0)
        return (struct reader){.failed = reader->failed};
    struct reader part = reader_over(reader->at, size);
    reader->at += size;
    reader->left -= size;
    return part;
}

/* An unsigned number of at most eight bytes. */
static inline uint64_t reader_number(struct reader *reader, size_t size)
{
    uint64_t value = 0;
    if (size > sizeof value)
        reader_fail(reader);
    struct reader part = reader_take(reader, size);
    for (size_t i = 0; i < part.left; i++)
        value |= (uint64_t)part.at[i] << 8 * i;
    return value;
}

static inline uint64_t reader_leb128(struct reader *reader, bool is_signed)
{
    uint64_t value = 0;
    for (unsigned shift = 0; shift < 64;) {
        uint64_t byte = reader_number(reader, 1);
        value |= (byte & 0x7f) << shift;
        shift += 7;
        if (!(byte & 0x80))
            return is_signed && byte & 0x40 && shift < 64 ? value | UINT64_MAX << shift : value;
    }
    reader_fail(reader);
    return 0;
}

static inline uint64_t reader_uleb128(struct reader *reader)
{
    return reader_leb128(reader, false);
}

static inline const char *reader_string(struct reader *reader)
{
    size_t length = reader->left ? strnlen((const char *)reader->at, reader->left) : 0;
    struct reader part = reader_take(reader, length + 1);
    return part.at ? (const char *)part.at : "";
}

/* The length that opens a DWARF table, which also tells the size of the offsets in it. */
static inline uint64_t reader_dwarf_length(struct reader *reader, size_t *offset_size)
{
    uint64_t length = reader_number(reader, 4);
    *offset_size = length == UINT32_MAX ? 8 : 4;
    return length == UINT32_MAX ? reader_number(reader, 8) : length;
}
