/*
 * The units of .debug_info, and which of them libdw gets to see.
 *
 * libdw reaches a unit by stepping over the headers of all those before it. In a compressed
 * section we keep few of them, so each run of hidden units is made to look like one empty unit,
 * by a filler header written over its start. Offsets stay what they are in the file. The same goes
 * for a cache entry that has a table of the headers: each would cost a block of the section.
 */
#pragma once

#include "backtracer/base/buffer.h"
#include "backtracer/symbols/elf/section.h"

enum {
    UNIT_HEAD_SIZE = 12,      /* a filler header; no real unit is shorter */
    UNIT_HEADER_SIZE_MAX = 24 /* up to the offset of the abbreviations, in 64-bit DWARF 5 */
};

enum unit_visibility {
    UNIT_HIDDEN,
    UNIT_ROOT_ONLY, /* enough to ask for its address ranges */
    UNIT_WHOLE
};

struct unit {
    uint64_t offset, size;
    uint64_t abbreviations; /* the offset of its table */
    bool may_have_code;
    enum unit_visibility visibility;
    uint8_t head[UNIT_HEAD_SIZE]; /* as in the file */
};

/* Set the two sections, and zero the rest. */
struct unit_map {
    struct section *info, *abbreviations;
    struct reader headers; /* optional: see unit_map_list_headers. `info` must then be writable */
    struct unit *units;    /* those met so far; the array moves as it grows */
    size_t count, capacity;
    size_t frontier; /* the index after the last unit that is shown */
    bool is_corrupt;
    bool needs_new_handle; /* a filler has changed that libdw may have read */
};

/* Reads on until there is a unit `index`. False at the end of the section. */
bool unit_map_reach(struct unit_map *map, size_t index);

/* The first UNIT_HEADER_SIZE_MAX bytes of each unit of a plain section. None if it has a flaw. */
void unit_map_list_headers(struct unit_map *map, struct buffer *headers);

/* Among the units met so far, the one that holds `offset`, or NULL. */
struct unit *unit_map_find(const struct unit_map *map, uint64_t offset);

/* Loads what libdw needs to read that much of the unit. False if the data is corrupt. */
bool unit_map_show(struct unit_map *map, struct unit *unit, enum unit_visibility visibility);
