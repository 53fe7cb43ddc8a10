/*
 * The layout of a cache entry, which docs/cache.md describes. Later releases must go on reading
 * each version.
 *
 * The contents are a header, members, and a directory of them. A member is a table, or an ELF file
 * with nothing compressed. The file holds the start of the contents packed, in blocks that inflate
 * on their own, and the rest plain. In version 1 all is plain. Numbers are little-endian.
 */
#pragma once

#include "backtracer/symbols/elf/elf_file.h"

#define CACHE_MAGIC "INQCACHE"
#define CACHE_PATH_FORMAT "%s/%s.inquest" /* of the directory and the build ID */

enum {
    CACHE_VERSION = 2,
    CACHE_ALIGNMENT = 8, /* of a member, and of its section headers */
    CACHE_PACKED_BLOCK_SIZE = 16 << 10,
    CACHE_PLAIN_BLOCK_SIZE = 64 << 10 /* a multiple of every page size */
};

struct cache_header {
    char magic[8];
    uint64_t version;
    uint64_t size;      /* of the contents */
    uint64_t directory; /* its offset; it reaches to `size` */
    char build_id[136]; /* lower-case hex, padded with NULs */
};
_Static_assert(sizeof(struct cache_header) == 168, "the layout is released");
_Static_assert(sizeof((struct cache_header){0}.build_id) >= BUILD_ID_TEXT_SIZE, "any ID fits");

/* From version 2 on, it follows the header in the file. Both are multiples of a plain block. */
struct cache_packing {
    uint64_t packed_size;  /* of the contents */
    uint64_t plain_offset; /* in the file; a cache_block for each packed block ends there */
};

struct cache_block {
    uint64_t offset; /* in the file, of a zstd frame of the block as delta_filter.h leaves it */
    uint32_t size;
    uint32_t checksum; /* of the block itself */
};

enum cache_role {
    CACHE_DEBUG_FILE = 1,
    CACHE_SHARED_FILE = 2, /* of dwz */
    CACHE_PACKAGE = 3,     /* .dwp */
    CACHE_SPLIT_FILE = 4,  /* .dwo */
    /* The rest are optional tables about the debug file, of range_table.h and unit_map.h. */
    CACHE_BRANCHES = 5,
    CACHE_SEQUENCES = 6,
    CACHE_UNIT_HEADERS = 7,
    CACHE_RESUMPTIONS = 8,
    CACHE_LANDMARKS = 9
};

/* In the directory, each is followed by the path that the member came from, and a NUL. */
struct cache_member {
    uint64_t role;
    uint64_t unit_id; /* of a split file, or else 0 */
    uint64_t offset, size;
};
