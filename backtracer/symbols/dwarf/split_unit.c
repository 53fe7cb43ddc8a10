#include "backtracer/symbols/dwarf/split_unit.h"

#include <dwarf.h>

/* One skeleton's search for its other half. */
struct pairing {
    struct split_units *units;
    struct dwarf_entry *skeleton;
    uint64_t id;
    struct dwarf_entry found;
};

static uint64_t unit_id(struct dwarf_entry *root)
{
    uint64_t id = 0;
    dwarf_cu_info(root->die.cu, NULL, NULL, NULL, NULL, &id, NULL, NULL);
    return id;
}

/* The split unit counts from 0 in what the skeleton's section holds from a base on. */
static struct section borrow(struct dwarf_entry *skeleton, enum dwarf_section which, uint64_t base)
{
    return section_over(section_load(&skeleton->file->sections[which], base, UINT64_MAX));
}

static bool assemble(struct pairing *pairing, struct dwarf_file *file)
{
    struct section *sections = file->sections;
    struct dwarf_entry *skeleton = pairing->skeleton;
    uint64_t addresses = dwarf_entry_number(skeleton, DW_AT_GNU_addr_base, 0);
    addresses = dwarf_entry_number(skeleton, DW_AT_addr_base, addresses);
    sections[SECTION_ADDR] = borrow(skeleton, SECTION_ADDR, addresses);
    uint64_t ranges = dwarf_entry_number(skeleton, DW_AT_GNU_ranges_base, 0);
    sections[SECTION_RANGES] = borrow(skeleton, SECTION_RANGES, ranges);
    sections[SECTION_STR] = section_over(section_load_all(&sections[SECTION_STR]));

    /* Every unit is shown whole on the way, so this file has nothing to load later. */
    for (size_t i = 0; unit_map_reach(&file->map, i); i++) {
        struct unit *unit = &file->map.units[i];
        if (dwarf_file_root(file, unit, UNIT_WHOLE, &pairing->found) && unit->may_have_code &&
            unit_id(&pairing->found) == pairing->id)
            return true;
    }
    return false;
}

static bool accept_dwo(const struct elf_file *candidate, void *argument)
{
    struct pairing *pairing = argument;
    if (!assemble(pairing, dwarf_file_open(candidate, ".dwo")))
        return false;
    pairing->units->dwo_file = *candidate;
    pairing->units->dwo_id = pairing->id;
    return true;
}

static uint64_t cell(struct reader table, uint64_t index, size_t size)
{
    reader_take(&table, index * size);
    return reader_number(&table, size);
}

/* Of a package's index. DWARF 5 kept the numbers of the GNU format but for the last. */
static enum dwarf_section section_of_column(uint64_t column, uint64_t version)
{
    switch (column) {
    case DW_SECT_INFO:
        return SECTION_INFO;
    case DW_SECT_ABBREV:
        return SECTION_ABBREV;
    case DW_SECT_STR_OFFSETS:
        return SECTION_STR_OFFSETS;
    case DW_SECT_LOCLISTS:
        return version == 5 ? SECTION_LOCLISTS : SECTION_LOC;
    case DW_SECT_RNGLISTS:
        return version == 5 ? SECTION_RNGLISTS : SECTION_COUNT;
    default:
        return SECTION_COUNT;
    }
}

static bool find_in_package(struct split_units *units, struct pairing *pairing)
{
    struct reader index = section_load_all(&units->package_index);
    uint64_t version = reader_number(&index, 4);
    uint64_t column_count = reader_number(&index, 4);
    uint64_t row_count = reader_number(&index, 4);
    uint64_t slot_count = reader_number(&index, 4);
    struct reader ids = reader_take(&index, slot_count * 8);
    struct reader rows = reader_take(&index, slot_count * 4);
    struct reader columns = reader_take(&index, column_count * 4);
    struct reader offsets = reader_take(&index, row_count * columns.left);
    struct reader sizes = reader_take(&index, row_count * columns.left);
    if (index.failed)
        return false;

    uint64_t row = 0; /* from 1 */
    for (uint64_t slot = 0; slot < slot_count && !row; slot++)
        row = cell(ids, slot, 8) == pairing->id ? cell(rows, slot, 4) : 0;
    if (row == 0 || row > row_count)
        return false;

    struct dwarf_file *file = dwarf_file_create();
    struct section *all = units->package->sections;
    file->sections[SECTION_STR] = section_over(section_load_all(&all[SECTION_STR]));
    for (uint64_t column = 0; column < column_count; column++) {
        enum dwarf_section which = section_of_column(cell(columns, column, 4), version);
        uint64_t at = (row - 1) * column_count + column;
        if (which != SECTION_COUNT)
            file->sections[which] =
                section_over(section_load(&all[which], cell(offsets, at, 4), cell(sizes, at, 4)));
    }
    return assemble(pairing, file);
}

/* A package has no identity of its own, so it is known by the first unit that is needed. */
static bool accept_package(const struct elf_file *candidate, void *argument)
{
    struct pairing *pairing = argument;
    struct split_units units = *pairing->units;
    units.package_file = *candidate;
    units.package_index = section_open(candidate, "cu_index");
    units.package = dwarf_file_open(candidate, ".dwo");
    if (!find_in_package(&units, pairing))
        return false;
    *pairing->units = units;
    return true;
}

static bool find_in_cache(const struct split_units *units, enum cache_role role, uint64_t id,
                          struct debug_check check)
{
    struct elf_file member;
    return cache_entry_member(units->search->cached, role, id, &member) &&
           check.accept(&member, check.argument);
}

void split_units_resolve(struct split_units *units, struct scope_tree *tree)
{
    struct dwarf_entry *root = &tree->root;
    unsigned name_attribute =
        dwarf_hasattr(&root->die, DW_AT_dwo_name) ? DW_AT_dwo_name : DW_AT_GNU_dwo_name;
    if (!dwarf_hasattr(&root->die, name_attribute))
        return;
    section_load_all(&root->file->sections[SECTION_STR]);
    const char *name = dwarf_entry_string(root, name_attribute);

    struct pairing pairing = {units, root, unit_id(root)};
    struct debug_check is_package = {accept_package, &pairing};
    if (!units->has_sought_package && !find_in_cache(units, CACHE_PACKAGE, 0, is_package))
        debug_search_package(units->search, is_package);
    units->has_sought_package = true;

    struct debug_check is_dwo = {accept_dwo, &pairing};
    if (find_in_package(units, &pairing) ||
        find_in_cache(units, CACHE_SPLIT_FILE, pairing.id, is_dwo) ||
        debug_search_split(units->search, dwarf_entry_string(root, DW_AT_comp_dir),
                           name ? name : "", is_dwo)) {
        Dwarf_Addr base = 0;
        dwarf_lowpc(&root->die, &base);
        *tree = (struct scope_tree){pairing.found, base};
    }
}
