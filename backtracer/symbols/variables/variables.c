#include "backtracer/symbols/variables/variables.h"

#include <dwarf.h>

#include "backtracer/base/alloc.h"
#include "backtracer/symbols/variables/type_index.h"

enum {
    VARIABLES_MAX = 1024,
    BLOCK_DEPTH_MAX = 64
};

struct search {
    struct variable_entries *found;
    struct source_unit *unit;
    uint64_t address;
};

static void append(struct variable_entries *entries, struct variable_entry variable)
{
    if (entries->count == VARIABLES_MAX)
        return;
    entries->all =
        alloc_grow(entries->all, &entries->capacity, entries->count + 1, sizeof variable);
    entries->all[entries->count++] = variable;
}

static void list_own(struct variable_entries *entries, struct dwarf_entry parent, int depth,
                     bool is_pack)
{
    struct dwarf_entry child;
    for (bool more = dwarf_entry_child(&parent, &child); more; more = dwarf_entry_next(&child)) {
        int tag = dwarf_tag(&child.die);
        bool is_argument = tag == DW_TAG_formal_parameter;
        if (tag == DW_TAG_GNU_formal_parameter_pack && !is_pack)
            list_own(entries, child, depth, true);
        else if (is_argument ||
                 (tag == DW_TAG_variable && !dwarf_hasattr(&child.die, DW_AT_declaration)))
            append(entries, (struct variable_entry){child, is_argument, depth});
    }
}

static bool is_instance_of(struct dwarf_entry instance, const struct dwarf_entry *abstract)
{
    struct dwarf_entry origin;
    return dwarf_entry_follow(&instance, DW_AT_abstract_origin, &origin) &&
           origin.die.addr == abstract->die.addr;
}

/* An instance has its variables in any order, and may lack some. Its origin has them all. */
static void add_own(struct variable_entries *found, struct dwarf_entry scope, int depth)
{
    CLEANUP(variable_entries_deinit) struct variable_entries own = {0};
    CLEANUP(variable_entries_deinit) struct variable_entries abstract = {0};
    struct dwarf_entry origin;
    list_own(&own, scope, depth, false);
    if (dwarf_entry_follow(&scope, DW_AT_abstract_origin, &origin))
        list_own(&abstract, origin, depth, false);

    bool is_taken[VARIABLES_MAX] = {0};
    for (size_t i = 0; i < abstract.count; i++) {
        size_t at = 0;
        while (at < own.count &&
               (is_taken[at] || !is_instance_of(own.all[at].entry, &abstract.all[i].entry)))
            at++;
        append(found, at < own.count ? own.all[at] : abstract.all[i]);
        if (at < own.count)
            is_taken[at] = true;
    }
    for (size_t i = 0; i < own.count; i++) {
        if (!is_taken[i])
            append(found, own.all[i]);
    }
}

static bool holds_address(const struct search *search, Dwarf_Die *block)
{
    struct scope_ranges ranges = {block, search->unit->tree.base_address};
    struct address_list address = {&search->address, 1};
    for (struct address_span held; scope_ranges_next(&ranges, &address, &held);) {
        if (held.first < held.end)
            return true;
    }
    return false;
}

static void add_blocks(const struct search *search, struct dwarf_entry parent, int depth)
{
    struct dwarf_entry child;
    for (bool more = depth < BLOCK_DEPTH_MAX && dwarf_entry_child(&parent, &child); more;
         more = dwarf_entry_next(&child)) {
        int tag = dwarf_tag(&child.die);
        if (tag != DW_TAG_lexical_block && tag != DW_TAG_try_block && tag != DW_TAG_catch_block)
            continue;
        /* A block without code of its own may still have blocks that do. */
        bool has_code =
            dwarf_hasattr(&child.die, DW_AT_low_pc) || dwarf_hasattr(&child.die, DW_AT_ranges);
        if (has_code && !holds_address(search, &child.die))
            continue;
        if (has_code)
            add_own(search->found, child, depth + 1);
        add_blocks(search, child, depth + 1);
    }
}

/* gcc puts the instances of an inlined function's own locals into a block. */
static void merge_instances(struct variable_entries *entries, size_t first)
{
    size_t kept = first;
    for (size_t i = first; i < entries->count; i++) {
        struct variable_entry *variable = &entries->all[i];
        struct dwarf_entry origin;
        size_t at = kept;
        if (variable->block_depth &&
            dwarf_entry_follow(&variable->entry, DW_AT_abstract_origin, &origin)) {
            for (at = first; at < kept && entries->all[at].entry.die.addr != origin.die.addr;)
                at++;
        }
        entries->all[at].entry = variable->entry;
        if (at == kept)
            entries->all[kept++] = *variable;
    }
    entries->count = kept;
}

void variable_entries_add(struct variable_entries *entries, struct source_unit *unit,
                          struct dwarf_entry function, uint64_t address)
{
    size_t first = entries->count;
    add_own(entries, function, 0);
    add_blocks(&(struct search){entries, unit, address}, function, 0);
    merge_instances(entries, first);
}

static void add_path(struct buffer *text, struct dwarf_entry entry, int depth)
{
    struct dwarf_entry scope;
    if (depth < TYPE_SCOPE_DEPTH_MAX && type_index_scope(entry, &scope))
        add_path(text, scope, depth + 1);
    const char *name = dwarf_entry_name(entry);
    if (name)
        buffer_format(text, "%s%s", text->length ? "::" : "", name);
}

void variable_global_name(struct buffer *text, struct dwarf_entry global)
{
    dwarf_entry_inherit(&global, DW_AT_name);
    add_path(text, global, 0);
}

/* Whether `end` is the last of the parts that "::" divides `whole` into, or several of them. */
static bool ends_with_parts(const char *whole, const char *end)
{
    size_t before = less_or_zero(strlen(whole), strlen(end));
    return strcmp(whole + before, end) == 0 && (!before || whole[before - 1] == ':');
}

static bool is_named(struct dwarf_entry global, const char *name)
{
    const char *own = dwarf_entry_name(global);
    if (!own || !ends_with_parts(name, own))
        return false;
    AUTO_BUFFER struct buffer path = {0};
    variable_global_name(&path, global);
    return strncmp(name, "::", 2) == 0 ? strcmp(buffer_text(&path), name + 2) == 0
                                       : ends_with_parts(buffer_text(&path), name);
}

static void add_named(struct variable_entries *entries, struct dwarf_entry parent, const char *name,
                      int depth)
{
    struct dwarf_entry child;
    for (bool more = depth < BLOCK_DEPTH_MAX && dwarf_entry_child(&parent, &child); more;
         more = dwarf_entry_next(&child)) {
        int tag = dwarf_tag(&child.die);
        if (tag == DW_TAG_namespace)
            add_named(entries, child, name, depth + 1);
        if (tag != DW_TAG_variable || (!dwarf_hasattr(&child.die, DW_AT_location) &&
                                       !dwarf_hasattr(&child.die, DW_AT_const_value)))
            continue;
        if (is_named(child, name))
            append(entries, (struct variable_entry){child});
    }
}

void variable_entries_add_global(struct variable_entries *entries, struct source_unit *unit,
                                 const char *name)
{
    add_named(entries, unit->tree.root, name, 0);
}

void variable_entries_deinit(struct variable_entries *entries)
{
    free(entries->all);
    *entries = (struct variable_entries){0};
}
