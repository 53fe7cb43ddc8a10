#include "backtracer/symbols/dwarf/unit_map.h"

#include <dwarf.h>

#include "backtracer/base/alloc.h"

enum {
    ROOT_SIZE_GUESS = 2048,
    ABBREVIATIONS_SIZE_GUESS = 4096
};

static bool parse_header(struct reader header, uint64_t room, struct unit *unit)
{
    if (header.left < UNIT_HEAD_SIZE)
        return false;
    memcpy(unit->head, header.at, UNIT_HEAD_SIZE);
    size_t offset_size;
    uint64_t length = reader_dwarf_length(&header, &offset_size);
    unit->size = length + (offset_size == 8 ? 12 : 4);
    uint64_t version = reader_number(&header, 2);
    uint64_t type = DW_UT_compile;
    if (version >= 5) {
        type = reader_number(&header, 1);
        reader_take(&header, 1);
    }
    unit->abbreviations = reader_number(&header, offset_size);
    unit->may_have_code =
        type == DW_UT_compile || type == DW_UT_skeleton || type == DW_UT_split_compile;
    return !header.failed && version >= 2 && version <= 5 && length < room && unit->size <= room &&
           unit->size >= UNIT_HEAD_SIZE;
}

static struct reader header_of_next(struct unit_map *map, uint64_t offset)
{
    if (map->headers.left) {
        struct reader rest = map->headers;
        reader_take(&rest, map->count * UNIT_HEADER_SIZE_MAX);
        return reader_take(&rest, UNIT_HEADER_SIZE_MAX);
    }
    /* A filler may come to stand here, and only what is loaded can be written over. */
    return map->count == map->frontier ? section_load(map->info, offset, UNIT_HEADER_SIZE_MAX)
                                       : section_peek(map->info, offset, UNIT_HEADER_SIZE_MAX);
}

bool unit_map_reach(struct unit_map *map, size_t index)
{
    while (index >= map->count && !map->is_corrupt) {
        const struct unit *last = map->count ? &map->units[map->count - 1] : NULL;
        struct unit unit = {.offset = last ? last->offset + last->size : 0};
        if (unit.offset == map->info->size)
            break;
        struct reader header = header_of_next(map, unit.offset);
        map->is_corrupt = !parse_header(header, map->info->size - unit.offset, &unit);
        map->units = alloc_grow(map->units, &map->capacity, map->count + 1, sizeof unit);
        if (!map->is_corrupt)
            map->units[map->count++] = unit;
    }
    return index < map->count;
}

void unit_map_list_headers(struct unit_map *map, struct buffer *headers)
{
    unit_map_reach(map, SIZE_MAX);
    /* A filler has a length of 32 bits, and the highest of those are reserved. */
    if (map->is_corrupt || map->info->size > DWARF3_LENGTH_MIN_ESCAPE_CODE)
        return;
    for (size_t i = 0; i < map->count; i++) {
        uint8_t header[UNIT_HEADER_SIZE_MAX] = {0};
        const struct unit *unit = &map->units[i];
        memcpy(header, map->info->bytes + unit->offset, MIN(sizeof header, unit->size));
        buffer_append(headers, header, sizeof header);
    }
}

static int compare_offset_to_unit(const void *key, const void *element)
{
    uint64_t offset = *(const uint64_t *)key;
    const struct unit *unit = element;
    return offset < unit->offset ? -1 : offset - unit->offset >= unit->size;
}

struct unit *unit_map_find(const struct unit_map *map, uint64_t offset)
{
    if (map->count == 0)
        return NULL;
    return bsearch(&offset, map->units, map->count, sizeof *map->units, compare_offset_to_unit);
}

static bool holds_whole_table(struct reader table)
{
    while (reader_uleb128(&table) != 0) {
        reader_uleb128(&table); /* the tag */
        reader_take(&table, 1); /* whether it has children */
        for (bool more = true; more;) {
            uint64_t attribute = reader_uleb128(&table);
            uint64_t form = reader_uleb128(&table);
            if (form == DW_FORM_implicit_const)
                reader_uleb128(&table);
            more = attribute || form;
        }
    }
    return !table.failed;
}

/* All before the table is kept too: units that share tables ask for them in any order. */
static bool load_abbreviations(struct section *section, uint64_t offset)
{
    if (offset >= section->size)
        return false;
    for (uint64_t size = ABBREVIATIONS_SIZE_GUESS; section_is_compressed(section); size *= 4) {
        struct reader loaded = section_load(section, 0, offset + size);
        reader_take(&loaded, offset);
        if (loaded.failed || offset + size >= section->size || holds_whole_table(loaded))
            return !loaded.failed;
    }
    return true;
}

/* Hides the units from `first` up to, but without, `end`. */
static void write_filler(struct unit_map *map, const struct unit *first, const struct unit *end)
{
    if (first == end || section_load(map->info, first->offset, UNIT_HEAD_SIZE).failed)
        return;
    struct {
        uint32_t length;
        uint16_t version;
        uint8_t type, address_size;
        uint32_t abbreviations;
    } filler = {end->offset - first->offset - sizeof filler.length, 5, DW_UT_partial, 8, 0};
    _Static_assert(sizeof filler == UNIT_HEAD_SIZE, "the filler is a DWARF 5 unit header");
    memcpy(map->info->bytes + first->offset, &filler, sizeof filler);
}

/* Takes the unit out of its run of hidden ones. */
static void uncover(struct unit_map *map, struct unit *unit)
{
    struct unit *frontier = &map->units[map->frontier];
    if (unit >= frontier) {
        write_filler(map, frontier, unit);
        map->frontier = unit + 1 - map->units;
        return;
    }
    struct unit *first = unit, *end = unit + 1;
    while (first > map->units && first[-1].visibility == UNIT_HIDDEN)
        first--;
    while (end->visibility == UNIT_HIDDEN)
        end++;
    write_filler(map, first, unit);
    memcpy(map->info->bytes + unit->offset, unit->head, UNIT_HEAD_SIZE);
    write_filler(map, unit + 1, end);
    map->needs_new_handle = true;
}

bool unit_map_show(struct unit_map *map, struct unit *unit, enum unit_visibility visibility)
{
    if (unit->visibility >= visibility)
        return true;
    uint64_t size = visibility == UNIT_WHOLE ? unit->size : MIN(unit->size, ROOT_SIZE_GUESS);
    if (section_load(map->info, unit->offset, size).failed ||
        !load_abbreviations(map->abbreviations, unit->abbreviations)) {
        map->is_corrupt = true;
        return false;
    }
    if (unit->visibility == UNIT_HIDDEN && (section_is_compressed(map->info) || map->headers.left))
        uncover(map, unit);
    unit->visibility = visibility;
    return true;
}
