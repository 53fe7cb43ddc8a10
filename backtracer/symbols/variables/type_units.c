#include "backtracer/symbols/variables/type_units.h"

#include <dwarf.h>

#include "backtracer/base/address_table.h"
#include "backtracer/base/alloc.h"
#include "backtracer/base/arena.h"

enum {
    HEADER_SIZE_MAX = 40,
    /* Going back in a compressed section means starting over, so units are loaded in passing. */
    LOADED_IN_PASSING_MAX = 32 << 20,
};

struct type_units {
    struct address_table by_signature;
    struct arena arena;
};

struct type_place {
    enum dwarf_section section;
    uint64_t offset;
};

void type_units_destroy(struct type_units *units)
{
    if (!units)
        return;
    address_table_deinit(&units->by_signature);
    arena_deinit(&units->arena);
    free(units);
}

static void add_unit(struct type_units *units, struct reader header, enum dwarf_section section,
                     uint64_t start)
{
    size_t offset_size;
    reader_dwarf_length(&header, &offset_size);
    uint64_t version = reader_number(&header, 2);
    uint64_t kind = version >= 5 ? reader_number(&header, 1) : DW_UT_type;
    reader_take(&header, offset_size + 1); /* the abbreviations, and the size of an address */
    uint64_t signature = reader_number(&header, 8);
    uint64_t offset = reader_number(&header, offset_size);
    if (header.failed || (kind != DW_UT_type && kind != DW_UT_split_type) ||
        address_table_get(&units->by_signature, signature))
        return;
    struct type_place *place = arena_alloc(&units->arena, sizeof *place);
    *place = (struct type_place){section, start + offset};
    address_table_put(&units->by_signature, signature, place);
}

/* DWARF 5 has them among the other units. */
static void add_from_info(struct type_units *units, struct unit_map *map)
{
    uint64_t loaded = 0;
    for (size_t i = 0; unit_map_reach(map, i); i++) {
        struct unit *unit = &map->units[i];
        if (unit->may_have_code)
            continue;
        struct reader stored = section_load(map->info, unit->offset, HEADER_SIZE_MAX);
        if (stored.left < UNIT_HEAD_SIZE)
            continue;
        uint8_t header[HEADER_SIZE_MAX];
        memcpy(header, stored.at, stored.left);
        memcpy(header, unit->head, UNIT_HEAD_SIZE); /* a filler may stand there */
        add_unit(units, reader_over(header, stored.left), SECTION_INFO, unit->offset);
        if ((loaded += unit->size) < LOADED_IN_PASSING_MAX)
            section_load(map->info, unit->offset, unit->size);
    }
}

static void add_from_types(struct type_units *units, struct dwarf_file *file)
{
    struct reader rest = section_load_all(&file->sections[SECTION_TYPES]);
    size_t size = rest.left, offset_size;
    if (size)
        section_load_all(&file->sections[SECTION_ABBREV]);
    while (rest.left) {
        add_unit(units, rest, SECTION_TYPES, size - rest.left);
        reader_take(&rest, reader_dwarf_length(&rest, &offset_size));
    }
}

static bool find_type(struct dwarf_file *file, uint64_t signature, struct dwarf_entry *type)
{
    if (!file->type_units) {
        file->type_units = alloc_zeroed(1, sizeof *file->type_units);
        if (file->sections[SECTION_TYPES].size)
            add_from_types(file->type_units, file);
        add_from_info(file->type_units, &file->map);
    }
    struct type_place *place = address_table_get(&file->type_units->by_signature, signature);
    if (place && place->section == SECTION_INFO) {
        struct unit *unit = unit_map_find(&file->map, place->offset);
        if (!unit || !unit_map_show(&file->map, unit, UNIT_WHOLE))
            return false;
    }
    return place && dwarf_file_entry(file, place->section, place->offset, type);
}

bool type_units_next_apart(struct dwarf_file *file, uint64_t *offset, struct dwarf_entry *root)
{
    struct section *types = &file->sections[SECTION_TYPES];
    if (*offset >= types->size)
        return false;
    section_load_all(&file->sections[SECTION_ABBREV]);
    struct reader rest = section_load_all(types);
    size_t offset_size;
    reader_take(&rest, *offset);
    uint64_t length = reader_dwarf_length(&rest, &offset_size);
    uint64_t after_length = types->size - rest.left;
    reader_take(&rest, length);
    *offset = types->size - rest.left;
    /* The version, the abbreviations, the size of an address, the signature and the type. */
    uint64_t header_rest = 2 + offset_size + 1 + 8 + offset_size;
    return !rest.failed && dwarf_file_entry(file, SECTION_TYPES, after_length + header_rest, root);
}

static bool follow_once(struct dwarf_entry *entry, unsigned attribute, struct dwarf_entry *type)
{
    Dwarf_Attribute value;
    if (!dwarf_attr(&entry->die, attribute, &value) || value.form != DW_FORM_ref_sig8)
        return dwarf_entry_follow(entry, attribute, type);
    static const enum dwarf_section holders[] = {SECTION_INFO, SECTION_TYPES};
    for (size_t i = 0; i < COUNT_OF(holders); i++) {
        const struct section *section = &entry->file->sections[holders[i]];
        struct reader bytes = reader_over(section->bytes, section->size);
        reader_take(&bytes, (uintptr_t)value.valp - (uintptr_t)section->bytes);
        uint64_t signature = reader_number(&bytes, sizeof signature);
        if (!bytes.failed)
            return find_type(entry->file, signature, type);
    }
    return false;
}

bool type_units_follow(struct dwarf_entry *entry, unsigned attribute, struct dwarf_entry *type)
{
    struct dwarf_entry whole;
    if (!follow_once(entry, attribute, type))
        return false;
    if (dwarf_hasattr(&type->die, DW_AT_signature) && follow_once(type, DW_AT_signature, &whole))
        *type = whole;
    return true;
}
