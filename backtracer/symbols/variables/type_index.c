#include "backtracer/symbols/variables/type_index.h"

#include <dwarf.h>

#include "backtracer/base/alloc.h"
#include "backtracer/symbols/variables/type_units.h"
#include "backtracer/symbols/variables/types.h"

enum {
    SEARCHED_BYTES_MAX = 32 << 20,
    SCOPES_COMPARED_MAX = 32, /* each takes a walk over its unit */
};

struct definition {
    struct dwarf_entry record;
    struct definition *next;
};

struct type_index {
    struct address_table scopes;      /* by an entry's address: its parent, which may be the root */
    struct address_table definitions; /* by the hash of the name, without its scopes */
    bool has_searched, has_searched_all;
    uint64_t searched_bytes;
    struct arena arena;
};

static struct type_index *index_of(struct dwarf_file *file)
{
    if (!file->type_index)
        file->type_index = alloc_zeroed(1, sizeof *file->type_index);
    return file->type_index;
}

void type_index_destroy(struct type_index *index)
{
    if (!index)
        return;
    address_table_deinit(&index->scopes);
    address_table_deinit(&index->definitions);
    arena_deinit(&index->arena);
    free(index);
}

static bool is_scope(struct dwarf_entry *entry)
{
    return type_is_record(entry) || dwarf_tag(&entry->die) == DW_TAG_namespace;
}

static void add_scopes(struct type_index *index, struct dwarf_entry parent, int depth)
{
    struct dwarf_entry child, *kept = NULL;
    for (bool more = depth < TYPE_SCOPE_DEPTH_MAX && dwarf_entry_child(&parent, &child); more;
         more = dwarf_entry_next(&child)) {
        int tag = dwarf_tag(&child.die);
        bool is_static = tag == DW_TAG_variable ||
                         (tag == DW_TAG_member && dwarf_hasattr(&child.die, DW_AT_declaration));
        if (!is_scope(&child) && !is_static && tag != DW_TAG_typedef &&
            tag != DW_TAG_enumeration_type)
            continue;
        if (!kept)
            *(kept = arena_alloc(&index->arena, sizeof *kept)) = parent;
        address_table_put(&index->scopes, (uintptr_t)child.die.addr, kept);
        if (is_scope(&child))
            add_scopes(index, child, depth + 1);
    }
}

/* NULL for a type in a function. */
static struct dwarf_entry *parent_of(struct dwarf_entry type)
{
    struct dwarf_entry declaration, root = {type.file};
    if (dwarf_entry_follow(&type, DW_AT_specification, &declaration))
        root.file = (type = declaration).file;
    if (!dwarf_diecu(&type.die, &root.die, NULL, NULL))
        return NULL;
    struct type_index *index = index_of(type.file);
    if (!address_table_get(&index->scopes, (uintptr_t)root.die.addr)) {
        address_table_put(&index->scopes, (uintptr_t)root.die.addr, index); /* marks it as done */
        add_scopes(index, root, 0);
    }
    return type.die.addr == root.die.addr
               ? NULL
               : address_table_get(&index->scopes, (uintptr_t)type.die.addr);
}

bool type_index_scope(struct dwarf_entry type, struct dwarf_entry *scope)
{
    struct dwarf_entry *parent = parent_of(type);
    if (!parent || !is_scope(parent))
        return false;
    if (!type_units_follow(parent, DW_AT_signature, scope))
        *scope = *parent;
    return true;
}

static uint64_t hash_of(const char *name)
{
    uint64_t hash = 0;
    for (; *name; name++)
        hash = (hash ^ (uint8_t)*name) * UINT64_C(0x100000001b3);
    return hash;
}

static void add_definitions(struct type_index *index, struct dwarf_entry parent, int depth)
{
    struct dwarf_entry child;
    for (bool more = depth < TYPE_SCOPE_DEPTH_MAX && dwarf_entry_child(&parent, &child); more;
         more = dwarf_entry_next(&child)) {
        if (!is_scope(&child))
            continue;
        add_definitions(index, child, depth + 1);
        const char *name = type_is_record(&child) && !dwarf_hasattr(&child.die, DW_AT_declaration)
                               ? dwarf_entry_name(child)
                               : NULL;
        if (!name)
            continue;
        struct definition *definition = arena_alloc(&index->arena, sizeof *definition);
        uint64_t hash = hash_of(name);
        *definition = (struct definition){child, address_table_get(&index->definitions, hash)};
        address_table_put(&index->definitions, hash, definition);
    }
}

static bool is_affordable(struct type_index *index, uint64_t bytes)
{
    return (index->searched_bytes += bytes) <= SEARCHED_BYTES_MAX;
}

/* False if it had to stop early. */
static bool search_file(struct type_index *index, struct dwarf_file *file)
{
    struct section *strings = &file->sections[SECTION_STR];
    if (section_is_compressed(strings) && !is_affordable(index, strings->size))
        return false;
    section_load_all(strings);
    /* All are shown before any is read: a unit that comes to light outdates libdw's handle. */
    size_t count = 0;
    while (unit_map_reach(&file->map, count) && is_affordable(index, file->map.units[count].size))
        unit_map_show(&file->map, &file->map.units[count++], UNIT_WHOLE);
    struct dwarf_entry root;
    for (size_t i = 0; i < count; i++) {
        if (dwarf_file_root(file, &file->map.units[i], UNIT_WHOLE, &root))
            add_definitions(index, root, 0);
    }
    if (count < file->map.count || !is_affordable(index, file->sections[SECTION_TYPES].size))
        return false;
    for (uint64_t offset = 0; type_units_next_apart(file, &offset, &root);)
        add_definitions(index, root, 0);
    return true;
}

static bool search_split_units(struct type_index *index, struct source_lookup *lookup)
{
    size_t cursor = 0;
    for (struct source_unit *unit; (unit = source_lookup_next_unit(lookup, &cursor));) {
        if (unit->tree.root.file != lookup->file && !search_file(index, unit->tree.root.file))
            return false;
    }
    return true;
}

/* What is in an anonymous namespace is defined in its own unit, or nowhere. */
static bool have_one_name(struct dwarf_entry a, struct dwarf_entry b, bool has_scopes)
{
    for (int i = 0; i < TYPE_SCOPE_DEPTH_MAX; i++) {
        const char *name_a = dwarf_entry_name(a), *name_b = dwarf_entry_name(b);
        if (!name_a || !name_b || strcmp(name_a, name_b) != 0)
            return false;
        bool a_has_more = has_scopes && type_index_scope(a, &a);
        bool b_has_more = has_scopes && type_index_scope(b, &b);
        if (!a_has_more || !b_has_more)
            return a_has_more == b_has_more;
    }
    return false;
}

static bool look_alike(struct dwarf_entry *a, struct dwarf_entry *b)
{
    return type_size(*a) == type_size(*b) &&
           dwarf_entry_number(a, DW_AT_decl_line, 0) == dwarf_entry_number(b, DW_AT_decl_line, 0);
}

static struct definition *choose_in_c(struct definition *first, struct dwarf_entry *record)
{
    for (struct definition *other = first; other; other = other->next) {
        if (!look_alike(&first->record, &other->record))
            return NULL;
    }
    return first && have_one_name(first->record, *record, false) ? first : NULL;
}

static struct definition *choose_in_cxx(struct definition *candidate, struct dwarf_entry *record)
{
    for (int i = 0; candidate && i < SCOPES_COMPARED_MAX; i++, candidate = candidate->next) {
        if (have_one_name(candidate->record, *record, true))
            return candidate;
    }
    return NULL;
}

bool type_index_define(struct source_lookup *lookup, bool is_c, struct dwarf_entry *record)
{
    struct dwarf_file *file = lookup->file;
    struct type_index *index = index_of(file);
    const char *name = dwarf_entry_name(*record);
    if (!name || !parent_of(*record) ||
        (is_c && file->sections[SECTION_INFO].size > SEARCHED_BYTES_MAX))
        return false;
    if (!index->has_searched) {
        index->has_searched = true;
        index->has_searched_all = (!file->shared || search_file(index, file->shared)) &&
                                  search_file(index, file) && search_split_units(index, lookup);
    }
    if (is_c && !index->has_searched_all)
        return false;
    struct definition *named = address_table_get(&index->definitions, hash_of(name));
    struct definition *chosen = is_c ? choose_in_c(named, record) : choose_in_cxx(named, record);
    if (chosen)
        *record = chosen->record;
    return chosen;
}
