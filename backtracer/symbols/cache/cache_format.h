/*
 * The layout of a cache entry, which docs/cache.md describes. Version 1 is released: later
 * releases must go on reading it.
 *
 * An entry is a header, its members, a directory of them, and the checksums of checked_map.h.
 * A member is a table, or an ELF file with nothing compressed. Numbers are little-endian.
 */
#pragma once

#include "backtracer/symbols/elf/elf_file.h"

#define CACHE_MAGIC "INQCACHE"
#define CACHE_PATH_FORMAT "%s/%s.inquest" /* of the directory and the build ID */

enum {
    CACHE_VERSION = 1,
    CACHE_ALIGNMENT = 8 /* of a member, and of its section headers */
};

struct cache_header {
    char magic[8];
    uint64_t version;
    uint64_t size;      /* of all but the checksums */
    uint64_t directory; /* its offset; it reaches to `size` */
    char build_id[136]; /* lower-case hex, padded with NULs */
};
_Static_assert(sizeof(struct cache_header) == 168, "the layout is released");
_Static_assert(sizeof((struct cache_header){0}.build_id) >= BUILD_ID_TEXT_SIZE, "any ID fits");

enum cache_role {
    CACHE_DEBUG_FILE = 1,
    CACHE_SHARED_FILE = 2, /* of dwz */
    CACHE_PACKAGE = 3,     /* .dwp */
    CACHE_SPLIT_FILE = 4,  /* .dwo */
    CACHE_BRANCHES = 5, /* these two are optional tables of range_table.h, about the debug file */
    CACHE_SEQUENCES = 6
};

/* In the directory, each is followed by the path that the member came from, and a NUL. */
struct cache_member {
    uint64_t role;
    uint64_t unit_id; /* of a split file, or else 0 */
    uint64_t offset, size;
};
