#include "backtracer/symbols/dwarf/source_lookup.h"

#include <dwarf.h>

#include "backtracer/base/address_table.h"
#include "backtracer/base/alloc.h"
#include "backtracer/symbols/dwarf/function_name.h"
#include "backtracer/symbols/dwarf/line_table.h"
#include "backtracer/symbols/dwarf/range_table.h"
#include "backtracer/symbols/dwarf/split_unit.h"
#include "backtracer/symbols/elf/symbol_name.h"

enum {
    NAMING_ROUNDS_MAX = 16,
    EMPTY_RANGES_SIZE = 16 /* the pair of zeros that ends a unit's ranges in the index */
};

static const uint64_t no_unit = UINT64_MAX;

/* What the addresses in one unit share. */
struct unit_source {
    struct dwarf_entry root; /* the skeleton, if the unit is split */
    struct line_table lines;
};

/* What is known about one address. */
struct finding {
    uint64_t unit_offset;
    bool is_sought;             /* it has no unit yet, and one is worth looking for */
    struct unit_source *source; /* NULL if there is nothing, or nothing more, to send */
    struct line_position position;
    struct scope *scope;
};

struct source_lookup {
    const struct debug_search *search;
    const struct elf_file *debug_file;
    const struct address_list *addresses;
    const struct symbol_match *symbols;
    bool demangle;

    struct dwarf_file *file;
    struct split_units split_units;
    struct finding *findings;
    struct address_table wanted_units;  /* the offsets of units that hold an address */
    struct address_table indexed_units; /* filled only if an address is sought */
    size_t sought_count;
    bool has_cut_names;
    bool is_corrupt;
    struct arena arena;
};

/* The first unit to claim an address keeps it: of a function in many, the linker kept the first. */
static void place(struct source_lookup *lookup, struct address_span span, uint64_t unit_offset)
{
    for (size_t i = span.first; i < span.end; i++) {
        struct finding *finding = &lookup->findings[i];
        if (finding->unit_offset != no_unit)
            continue;
        finding->unit_offset = unit_offset;
        lookup->sought_count -= finding->is_sought;
        address_table_put(&lookup->wanted_units, unit_offset, finding);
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

static void place_by_index(struct source_lookup *lookup, struct reader index)
{
    while (index.left) {
        uint64_t unit_offset;
        for (struct reader set = next_in_index(&index, &unit_offset); set.left;) {
            uint64_t start = reader_number(&set, 8);
            uint64_t end = start + reader_number(&set, 8);
            if (start > 1) /* or the linker dropped the code */
                place(lookup, address_list_within(lookup->addresses, start, end), unit_offset);
        }
    }
}

/*
 * clang leaves its units out of the index, so for an address that is not in it, all such units have
 * to be found and read. That is too high a price for _start, which ends every main thread and is
 * in none.
 */
static void start_placing(struct source_lookup *lookup)
{
    size_t count = lookup->addresses->count;
    lookup->findings = arena_alloc(&lookup->arena, count * sizeof *lookup->findings);
    for (size_t i = 0; i < count; i++)
        lookup->findings[i].unit_offset = no_unit;
    struct section index = section_open(lookup->debug_file, "aranges");
    place_by_index(lookup, section_load_all(&index));

    uint64_t entry_point = elf64_getehdr(lookup->debug_file->elf)->e_entry;
    for (size_t i = 0; i < count; i++) {
        const struct symbol_match *symbol = &lookup->symbols[i];
        bool is_start = index.size && symbol->name && symbol->start == entry_point;
        lookup->findings[i].is_sought = lookup->findings[i].unit_offset == no_unit && !is_start;
        lookup->sought_count += lookup->findings[i].is_sought;
    }
    for (struct reader rest = section_load_all(&index); lookup->sought_count && rest.left;) {
        uint64_t unit_offset;
        if (next_in_index(&rest, &unit_offset).left > EMPTY_RANGES_SIZE)
            address_table_put(&lookup->indexed_units, unit_offset, lookup);
    }
}

static void place_by_root(struct source_lookup *lookup, struct unit *unit)
{
    struct dwarf_entry root;
    if (!dwarf_file_root(lookup->file, unit, UNIT_ROOT_ONLY, &root)) {
        lookup->is_corrupt = true;
        return;
    }
    struct scope_ranges ranges = {&root.die};
    for (struct address_span held; scope_ranges_next(&ranges, lookup->addresses, &held);)
        place(lookup, held, unit->offset);
    lookup->is_corrupt |= ranges.cursor < 0;
}

static bool find_positions(const struct source_lookup *lookup, const struct unit *unit,
                           struct unit_source *source, const struct address_list *addresses,
                           struct line_position *positions)
{
    if (!dwarf_hasattr(&source->root.die, DW_AT_stmt_list))
        return true;
    return dwarf_entry_lines(&source->root, &source->lines) &&
           range_table_locate_lines(lookup->search->cached->sequences, unit->offset, &source->lines,
                                    addresses, positions);
}

/* Half a chain of calls would put a line into the wrong function, so a unit gives all or none. */
static bool read_unit(struct source_lookup *lookup, struct unit *unit, struct unit_source *source,
                      const struct address_list *addresses, struct line_position *positions,
                      struct scope **scopes)
{
    enum scope_outcome outcome = SCOPE_CORRUPT;
    if (dwarf_file_root(lookup->file, unit, UNIT_WHOLE, &source->root) &&
        find_positions(lookup, unit, source, addresses, positions)) {
        struct scope_tree tree = {source->root};
        struct offset_list branches = {0};
        if (range_table_find_branches(lookup->search->cached->branches, unit->offset, addresses,
                                      &branches))
            tree.branches = &branches;
        split_units_resolve(&lookup->split_units, &tree);
        outcome = scope_find(&tree, addresses, scopes, &lookup->arena);
        free(branches.offsets);
    }
    if (outcome == SCOPE_TOO_DEEP)
        results_note(lookup->search->results, NOTE_DEBUG_INFO_LIMIT,
                     "some lines are left out: the DWARF in %s nests more than %d deep",
                     lookup->debug_file->path, SCOPE_DEPTH_MAX);
    lookup->is_corrupt |= outcome == SCOPE_CORRUPT;
    return outcome == SCOPE_SOUND;
}

static void visit(struct source_lookup *lookup, struct unit *unit)
{
    size_t total = lookup->addresses->count;
    AUTO_FREE uint64_t *own = alloc_zeroed(total, sizeof *own);
    struct address_list addresses = {own};
    for (size_t i = 0; i < total; i++) {
        if (lookup->findings[i].unit_offset == unit->offset)
            own[addresses.count++] = lookup->addresses->at[i];
    }

    struct unit_source *source = arena_alloc(&lookup->arena, sizeof *source);
    AUTO_FREE struct line_position *positions = alloc_zeroed(addresses.count, sizeof *positions);
    AUTO_FREE struct scope **scopes = alloc_zeroed(addresses.count, sizeof *scopes);
    if (!read_unit(lookup, unit, source, &addresses, positions, scopes))
        return;
    for (size_t i = 0, next = 0; i < total; i++) {
        struct finding *finding = &lookup->findings[i];
        if (finding->unit_offset == unit->offset) {
            finding->position = positions[next];
            finding->scope = scopes[next++];
            finding->source = finding->position.is_known || finding->scope ? source : NULL;
        }
    }
}

static void visit_units(struct source_lookup *lookup)
{
    struct unit_map *map = &lookup->file->map;
    size_t visited = 0;
    for (size_t i = 0; lookup->sought_count || visited < lookup->wanted_units.count; i++) {
        if (!unit_map_reach(map, i))
            break;
        struct unit *unit = &map->units[i];
        if (lookup->sought_count && unit->may_have_code &&
            !address_table_get(&lookup->indexed_units, unit->offset))
            place_by_root(lookup, unit);
        if (address_table_get(&lookup->wanted_units, unit->offset)) {
            visit(lookup, unit);
            visited++;
        }
    }
    lookup->is_corrupt |= visited < lookup->wanted_units.count;
}

static struct line_position call_position(struct dwarf_entry *call)
{
    return (struct line_position){
        .is_known = true,
        .file = dwarf_entry_number(call, DW_AT_call_file, UINT32_MAX),
        .line = dwarf_entry_number(call, DW_AT_call_line, 0),
        .column = dwarf_entry_number(call, DW_AT_call_column, 0),
    };
}

static enum source_language language_of(struct dwarf_entry *unit)
{
    uint64_t language = dwarf_entry_number(unit, DW_AT_language, 0);
    if (language == DW_LANG_Go)
        return LANGUAGE_GO;
    return language == DW_LANG_Rust ? LANGUAGE_RUST : LANGUAGE_OTHER;
}

/* Innermost first. Returns their number. */
static size_t describe(struct source_lookup *lookup, size_t index, struct source_call *calls,
                       struct arena *arena)
{
    const struct finding *finding = &lookup->findings[index];
    const char *directory = dwarf_entry_string(&finding->source->root, DW_AT_comp_dir);
    bool is_guess = lookup->symbols[index].is_guess;
    const char *symbol = is_guess && finding->scope ? NULL : lookup->symbols[index].name;
    struct line_position position = finding->position;
    AUTO_BUFFER struct buffer name = {0};
    size_t count = 0;
    for (struct scope *scope = finding->scope;; scope = scope->caller) {
        buffer_truncate(&name, 0);
        if (scope)
            lookup->has_cut_names |= !function_name_format(
                &name, &scope->entry, scope->caller ? NULL : symbol, lookup->demangle);
        else if (symbol)
            symbol_name_format(&name, symbol, lookup->demangle);

        struct source_call *call = &calls[count++];
        *call = (struct source_call){arena_string(arena, buffer_text(&name))};
        call->language = language_of(&finding->source->root);
        call->is_name_guessed = is_guess && !scope;
        /* Line 0 marks code of no one line. Its file is only what the row before had. */
        if (position.line)
            call->file = line_table_path(&finding->source->lines, position.file, directory, arena);
        if (call->file) {
            call->line = position.line;
            call->column = position.column;
        }
        if (!scope || !scope->caller)
            return count;
        position = call_position(&scope->entry);
    }
}

/* Sends the calls of each address of which nothing remains to be loaded. True if that was all. */
static bool send_round(struct source_lookup *lookup, bool is_last)
{
    bool is_done = true;
    for (size_t i = 0; i < lookup->addresses->count; i++) {
        if (!lookup->findings[i].source)
            continue;
        struct source_call calls[SCOPE_DEPTH_MAX + 1];
        CLEANUP(arena_deinit) struct arena arena = {0};
        size_t pending = dwarf_file_pending_count(lookup->file);
        size_t count = describe(lookup, i, calls, &arena);
        bool is_whole = dwarf_file_pending_count(lookup->file) == pending;
        if (is_whole || is_last) {
            results_add_calls(lookup->search->results, i, calls, count);
            lookup->findings[i].source = NULL;
        }
        is_done &= is_whole;
    }
    results_flush(lookup->search->results);
    return is_done;
}

static void send_all(struct source_lookup *lookup)
{
    for (int round = 1; !send_round(lookup, round == NAMING_ROUNDS_MAX); round++) {
        if (round == NAMING_ROUNDS_MAX) {
            results_note(lookup->search->results, NOTE_DEBUG_INFO_LIMIT,
                         "some names are left out: in %s they lie more than %d references away",
                         lookup->debug_file->path, NAMING_ROUNDS_MAX);
            return;
        }
        dwarf_file_load_pending(lookup->file);
    }
}

void source_lookup_run(const struct debug_search *search, const struct elf_file *debug_file,
                       const struct address_list *addresses, const struct symbol_match *symbols,
                       bool demangle)
{
    struct source_lookup lookup = {search, debug_file, addresses, symbols, demangle};
    lookup.file = dwarf_file_open(debug_file, "");
    lookup.split_units.search = search;
    struct elf_file shared = {0};
    if (cache_entry_member(search->cached, CACHE_SHARED_FILE, 0, &shared) ||
        debug_search_shared(search, debug_file, &shared))
        lookup.file->shared = dwarf_file_open(&shared, "");

    start_placing(&lookup);
    visit_units(&lookup);
    /* What came out of a stream before it broke may be garbage too. */
    if (!dwarf_file_is_corrupt(lookup.file))
        send_all(&lookup);
    if (lookup.has_cut_names)
        results_note(search->results, NOTE_DEBUG_INFO_LIMIT,
                     "some names are missing or lack their outer scopes: in %s they nest too deep",
                     debug_file->path);
    if (lookup.is_corrupt || dwarf_file_is_corrupt(lookup.file))
        results_note(search->results, NOTE_DEBUG_INFO_CORRUPT,
                     "lines may be missing: the DWARF in %s is corrupt", debug_file->path);
    for (size_t i = 0; i < SECTION_COUNT; i++)
        section_stop_inflating(&lookup.file->sections[i]);
}
