#include "backtracer/symbols/expression/definitions.h"

#include <dwarf.h>

#include "backtracer/symbols/variables/types.h"

enum {
    SEARCHED_SIZE_MAX = 4 << 20, /* of .debug_info */
    NESTING_MAX = 8,
};

/* Outermost first. */
struct full_name {
    const char *parts[NESTING_MAX];
    size_t count;
};

bool definitions_can_search(const struct source_lookup *source)
{
    return source->file->sections[SECTION_INFO].size <= SEARCHED_SIZE_MAX;
}

static bool may_hold_types(struct dwarf_entry *entry)
{
    return dwarf_tag(&entry->die) == DW_TAG_namespace || type_is_record(entry);
}

/* False of what is local to a function or a unit, and so is defined nowhere else. */
static bool find_full_name(struct dwarf_entry *type, struct full_name *name)
{
    struct dwarf_entry scope = {type->file}, child;
    if (!dwarf_diecu(&type->die, &scope.die, NULL, NULL))
        return false;
    while (scope.die.addr != type->die.addr) {
        if (name->count == NESTING_MAX || !dwarf_entry_child(&scope, &child))
            return false;
        for (scope = child; dwarf_entry_next(&child) && child.die.addr <= type->die.addr;)
            scope = child;
        name->parts[name->count] = may_hold_types(&scope) ? dwarf_entry_name(scope) : NULL;
        if (!name->parts[name->count++])
            return false;
    }
    return name->count;
}

static bool find_in(struct dwarf_entry scope, const struct full_name *name, size_t depth,
                    struct dwarf_entry *found)
{
    struct dwarf_entry child;
    for (bool more = dwarf_entry_child(&scope, &child); more; more = dwarf_entry_next(&child)) {
        const char *part = may_hold_types(&child) ? dwarf_entry_name(child) : NULL;
        if (!part || strcmp(part, name->parts[depth]) != 0)
            continue;
        if (depth + 1 < name->count) {
            if (find_in(child, name, depth + 1, found))
                return true;
        } else if (type_is_record(&child) && !dwarf_hasattr(&child.die, DW_AT_declaration)) {
            *found = child;
            return true;
        }
    }
    return false;
}

/* In C, two files may have different structs of one name, and code needs none that it lacks. */
static bool is_cxx(struct dwarf_entry *root)
{
    uint64_t language = dwarf_entry_number(root, DW_AT_language, 0);
    return language == DW_LANG_C_plus_plus || language == DW_LANG_C_plus_plus_03 ||
           language == DW_LANG_C_plus_plus_11 || language == DW_LANG_C_plus_plus_14;
}

void definitions_complete(struct source_lookup *source, struct dwarf_entry *type)
{
    struct full_name name = {0};
    if (!type_is_record(type) || !dwarf_hasattr(&type->die, DW_AT_declaration) ||
        !definitions_can_search(source) || !find_full_name(type, &name))
        return;
    size_t cursor = 0;
    for (struct source_unit *unit; (unit = source_lookup_next_unit(source, &cursor));) {
        if (is_cxx(&unit->tree.root) && find_in(unit->tree.root, &name, 0, type))
            return;
    }
}
