#include "backtracer/symbols/dwarf/source_lookup.h"

#include <dwarf.h>

#include "backtracer/base/address_table.h"
#include "backtracer/base/alloc.h"
#include "backtracer/symbols/dwarf/range_table.h"

enum {
    NAMING_ROUNDS_MAX = 16,
    ROOTS_MAX = 16 << 10,  /* that are read to find the unit of a line table */
    EMPTY_RANGES_SIZE = 16 /* the pair of zeros that ends a unit's ranges in the index */
};

static const uint64_t no_unit = UINT64_MAX;

/* The unit of one address. */
struct place {
    uint64_t unit_offset;
    bool is_sought; /* it has no unit yet, and one is worth looking for */
};

/* One pass over the units, for one list of addresses. */
struct placing {
    struct source_lookup *lookup;
    const struct address_list *addresses;
    const struct symbol_match *symbols;
    struct source_finding *findings;
    struct place *places;
    struct address_table wanted_units;  /* the offsets of units that hold an address */
    struct address_table indexed_units; /* filled only if an address is sought */
    size_t placed_count, sought_count;
};

/* The first unit to claim an address keeps it: of a function in many, the linker kept the first. */
static void assign(struct placing *placing, struct address_span span, uint64_t unit_offset)
{
    for (size_t i = span.first; i < span.end; i++) {
        struct place *place = &placing->places[i];
        if (place->unit_offset != no_unit)
            continue;
        place->unit_offset = unit_offset;
        placing->placed_count++;
        placing->sought_count -= place->is_sought;
        address_table_put(&placing->wanted_units, unit_offset, place);
    }
}

/*
 * Reads one unit's part of .debug_aranges: pairs of a start and a size, or nothing if it is of
 * another form. libdw's reader of this index would need every unit to be there.
 */
static struct reader next_in_index(struct reader *index, uint64_t *unit_offset)
{
    size_t offset_size;
    struct reader set = reader_take(index, reader_dwarf_length(index, &offset_size));
    uint64_t version = reader_number(&set, 2);
    *unit_offset = reader_number(&set, offset_size);
    uint64_t address_size = reader_number(&set, 1);
    reader_take(&set, offset_size == 8 ? 9 : 5); /* the size of a segment, and padding */
    return version == 2 && address_size == 8 ? set : (struct reader){0};
}

/* It is inflated only as far as the last address: often that is in one of libc's first units. */
static void place_by_index(struct placing *placing, struct section *index)
{
    for (uint64_t offset = 0;
         offset < index->size && placing->placed_count < placing->addresses->count;) {
        struct reader part = section_load_part(index, &offset);
        uint64_t unit_offset;
        for (struct reader set = next_in_index(&part, &unit_offset); set.left;) {
            uint64_t start = reader_number(&set, 8);
            uint64_t end = start + reader_number(&set, 8);
            if (start > 1) /* or the linker dropped the code */
                assign(placing, address_list_within(placing->addresses, start, end), unit_offset);
        }
    }
}

/*
 * clang leaves its units out of the index, so for an address that is not in it, all such units have
 * to be found and read. That is too high a price for _start, which ends every main thread and is
 * in none.
 */
static void start_placing(struct placing *placing)
{
    size_t count = placing->addresses->count;
    placing->places = arena_alloc(&placing->lookup->arena, count * sizeof *placing->places);
    for (size_t i = 0; i < count; i++)
        placing->places[i].unit_offset = no_unit;
    struct section *index = &placing->lookup->index;
    place_by_index(placing, index);

    uint64_t entry_point = elf64_getehdr(placing->lookup->debug_file->elf)->e_entry;
    for (size_t i = 0; i < count; i++) {
        const struct symbol_match *symbol = &placing->symbols[i];
        bool is_start = index->size && symbol->name && symbol->start == entry_point;
        placing->places[i].is_sought = placing->places[i].unit_offset == no_unit && !is_start;
        placing->sought_count += placing->places[i].is_sought;
    }
    if (!placing->sought_count)
        return;
    for (struct reader rest = section_load_all(index); rest.left;) {
        uint64_t unit_offset;
        if (next_in_index(&rest, &unit_offset).left > EMPTY_RANGES_SIZE)
            address_table_put(&placing->indexed_units, unit_offset, placing);
    }
}

static void place_by_root(struct placing *placing, struct unit *unit)
{
    struct dwarf_entry root;
    if (!dwarf_file_root(placing->lookup->file, unit, UNIT_ROOT_ONLY, &root)) {
        placing->lookup->is_corrupt = true;
        return;
    }
    struct scope_ranges ranges = {&root.die};
    for (struct address_span held; scope_ranges_next(&ranges, placing->addresses, &held);)
        assign(placing, held, unit->offset);
    placing->lookup->is_corrupt |= ranges.cursor < 0;
}

static struct source_unit *open_unit(struct source_lookup *lookup, struct unit *unit)
{
    struct source_unit *opened = address_table_get(&lookup->units, unit->offset);
    if (opened)
        return opened;
    opened = arena_alloc(&lookup->arena, sizeof *opened);
    opened->offset = unit->offset;
    if (!dwarf_file_root(lookup->file, unit, UNIT_WHOLE, &opened->root))
        return NULL;
    opened->tree.root = opened->root;
    split_units_resolve(&lookup->split_units, &opened->tree);
    address_table_put(&lookup->units, opened->offset, opened);
    return opened;
}

const struct line_table *source_unit_lines(struct source_unit *unit)
{
    if (!unit->has_read_lines && dwarf_hasattr(&unit->root.die, DW_AT_stmt_list) &&
        !dwarf_entry_lines(&unit->root, &unit->lines)) {
        line_table_deinit(&unit->lines);
        unit->lines = (struct line_table){0};
        unit->has_bad_lines = true;
    }
    unit->has_read_lines = true;
    return &unit->lines;
}

/* Half a chain of calls would put a line into the wrong function, so a unit gives all or none. */
static void read_unit(struct source_lookup *lookup, struct source_unit *unit,
                      const struct offset_list *branches, const struct address_list *addresses,
                      struct source_finding *findings)
{
    AUTO_FREE struct line_position *positions = alloc_zeroed(addresses->count, sizeof *positions);
    AUTO_FREE struct scope **scopes = alloc_zeroed(addresses->count, sizeof *scopes);
    struct scope_tree tree = {unit->tree.root, unit->tree.base_address, branches};
    const struct line_table *lines = source_unit_lines(unit);
    enum scope_outcome outcome = SCOPE_CORRUPT;
    const struct cache_entry *cached = lookup->search->cached;
    if (!unit->has_bad_lines && range_table_locate_lines(cached->sequences, cached->resumptions,
                                                         unit->offset, lines, addresses, positions))
        outcome = scope_find(&tree, addresses, scopes, &lookup->arena);
    if (outcome == SCOPE_TOO_DEEP)
        results_note(lookup->search->results, NOTE_DEBUG_INFO_LIMIT,
                     "some lines are left out: the DWARF in %s nests more than %d deep",
                     lookup->debug_file->path, SCOPE_DEPTH_MAX);
    lookup->is_corrupt |= outcome == SCOPE_CORRUPT;
    for (size_t i = 0; outcome == SCOPE_SOUND && i < addresses->count; i++) {
        if (positions[i].is_known || scopes[i])
            findings[i] = (struct source_finding){unit, positions[i], scopes[i]};
    }
}

static void visit(struct placing *placing, struct unit *unit)
{
    struct source_lookup *lookup = placing->lookup;
    struct source_unit *opened = open_unit(lookup, unit);
    lookup->is_corrupt |= !opened;
    if (!opened)
        return;
    size_t total = placing->addresses->count;
    AUTO_FREE uint64_t *own = alloc_zeroed(total, sizeof *own);
    struct address_list addresses = {own};
    for (size_t i = 0; i < total; i++) {
        if (placing->places[i].unit_offset == opened->offset)
            own[addresses.count++] = placing->addresses->at[i];
    }

    AUTO_FREE struct source_finding *findings = alloc_zeroed(addresses.count, sizeof *findings);
    struct offset_list branches = {0};
    bool is_split = opened->tree.root.file != opened->root.file;
    bool is_listed = !is_split && range_table_find_branches(lookup->search->cached->branches,
                                                            opened->offset, &addresses, &branches);
    read_unit(lookup, opened, is_listed ? &branches : NULL, &addresses, findings);
    free(branches.offsets);
    for (size_t i = 0, next = 0; i < total; i++) {
        if (placing->places[i].unit_offset == opened->offset)
            placing->findings[i] = findings[next++];
    }
}

static void approach_next_wanted(const struct placing *placing, uint64_t from)
{
    uint64_t next = no_unit;
    for (size_t i = 0; i < placing->addresses->count; i++) {
        if (placing->places[i].unit_offset >= from)
            next = MIN(next, placing->places[i].unit_offset);
    }
    if (!placing->sought_count)
        dwarf_file_approach(placing->lookup->file, next);
}

static void visit_units(struct placing *placing)
{
    struct unit_map *map = &placing->lookup->file->map;
    size_t visited = 0;
    approach_next_wanted(placing, 0);
    for (size_t i = 0; placing->sought_count || visited < placing->wanted_units.count; i++) {
        if (!unit_map_reach(map, i))
            break;
        struct unit *unit = &map->units[i];
        if (placing->sought_count && unit->may_have_code &&
            !address_table_get(&placing->indexed_units, unit->offset))
            place_by_root(placing, unit);
        if (address_table_get(&placing->wanted_units, unit->offset)) {
            uint64_t end = unit->offset + unit->size;
            visit(placing, unit);
            visited++;
            approach_next_wanted(placing, end);
        }
    }
    placing->lookup->is_corrupt |= visited < placing->wanted_units.count;
}

struct source_finding *source_lookup_find(struct source_lookup *lookup,
                                          const struct address_list *addresses,
                                          const struct symbol_match *symbols)
{
    struct placing placing = {lookup, addresses, symbols};
    placing.findings = arena_alloc(&lookup->arena, addresses->count * sizeof *placing.findings);
    start_placing(&placing);
    visit_units(&placing);
    address_table_deinit(&placing.wanted_units);
    address_table_deinit(&placing.indexed_units);
    return placing.findings;
}

struct source_finding *source_lookup_within(struct source_lookup *lookup, struct source_unit *unit,
                                            struct dwarf_entry function,
                                            const struct address_list *addresses)
{
    struct source_finding *findings =
        arena_alloc(&lookup->arena, addresses->count * sizeof *findings);
    uint64_t offset = dwarf_dieoffset(&function.die);
    read_unit(lookup, unit, &(struct offset_list){&offset, 1}, addresses, findings);
    for (size_t i = 0; i < addresses->count; i++)
        findings[i].unit = unit;
    return findings;
}

struct source_unit *source_lookup_next_unit(struct source_lookup *lookup, size_t *cursor)
{
    struct unit_map *map = &lookup->file->map;
    while (unit_map_reach(map, *cursor)) {
        struct unit *unit = &map->units[(*cursor)++];
        if (unit->may_have_code)
            return open_unit(lookup, unit);
    }
    return NULL;
}

/* A linker keeps one order in all sections, so it is the last whose table starts no later. */
struct source_unit *source_lookup_unit_of_lines(struct source_lookup *lookup, uint64_t offset)
{
    struct unit_map *map = &lookup->file->map;
    size_t found = SIZE_MAX;
    for (size_t i = 0, shown = 0; unit_map_reach(map, i); i++) {
        if (i == ROOTS_MAX)
            return NULL;
        /* In ever longer runs, since to show a unit can cost a new handle of libdw's. */
        for (bool is_due = shown == i; is_due && shown <= 2 * i && unit_map_reach(map, shown);
             shown++) {
            if (map->units[shown].may_have_code)
                unit_map_show(map, &map->units[shown], UNIT_ROOT_ONLY);
        }
        struct dwarf_entry root;
        if (!map->units[i].may_have_code ||
            !dwarf_file_root(lookup->file, &map->units[i], UNIT_ROOT_ONLY, &root) ||
            !dwarf_hasattr(&root.die, DW_AT_stmt_list))
            continue;
        if (dwarf_entry_number(&root, DW_AT_stmt_list, UINT64_MAX) > offset)
            break;
        found = i;
    }
    return found == SIZE_MAX ? NULL : open_unit(lookup, &map->units[found]);
}

bool source_lookup_round(struct source_lookup *lookup, struct source_round *round)
{
    if (round->number && dwarf_file_pending_count(lookup->file) == round->pending)
        return false;
    if (round->is_last) {
        lookup->has_far_names = true;
        return false;
    }
    if (round->number)
        dwarf_file_load_pending(lookup->file);
    round->pending = dwarf_file_pending_count(lookup->file);
    round->is_last = ++round->number == NAMING_ROUNDS_MAX;
    return true;
}

bool source_lookup_is_sound(const struct source_lookup *lookup)
{
    return !dwarf_file_is_corrupt(lookup->file);
}

void source_lookup_open(struct source_lookup *lookup)
{
    const struct debug_search *search = lookup->split_units.search = lookup->search;
    lookup->file = dwarf_file_open(lookup->debug_file, "");
    lookup->file->map.headers = search->cached->unit_headers;
    lookup->file->landmarks = search->cached->landmarks;
    lookup->index = section_open(lookup->debug_file, "aranges");
    if (cache_entry_member(search->cached, CACHE_SHARED_FILE, 0, &lookup->shared) ||
        debug_search_shared(search, lookup->debug_file, &lookup->shared))
        lookup->file->shared = dwarf_file_open(&lookup->shared, "");
}

void source_lookup_close(struct source_lookup *lookup)
{
    struct results *results = lookup->search->results;
    const char *path = lookup->debug_file->path;
    if (lookup->has_far_names)
        results_note(results, NOTE_DEBUG_INFO_LIMIT,
                     "some names are left out: in %s they lie more than %d references away", path,
                     NAMING_ROUNDS_MAX);
    if (lookup->has_cut_names)
        results_note(results, NOTE_DEBUG_INFO_LIMIT,
                     "some names are missing or lack their outer scopes: in %s they nest too deep",
                     path);
    if (lookup->is_corrupt || !source_lookup_is_sound(lookup))
        results_note(results, NOTE_DEBUG_INFO_CORRUPT,
                     "lines may be missing: the DWARF in %s is corrupt", path);
    for (size_t i = 0; i < SECTION_COUNT; i++)
        section_stop_inflating(&lookup->file->sections[i]);
}
