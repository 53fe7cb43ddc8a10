#include "backtracer/symbols/layouts/records.h"

#include <dwarf.h>

#include "backtracer/symbols/layouts/layouts.h"
#include "backtracer/symbols/variables/type_index.h"

uint64_t record_hash_text(uint64_t hash, const char *text)
{
    do
        hash = (hash ^ (uint8_t)*text) * UINT64_C(0x100000001b3) + 1;
    while (*text++);
    return hash;
}

const char *record_own_name(struct dwarf_entry entry)
{
    const char *name = dwarf_entry_name(entry);
    return name ? name : "";
}

static int language_of(struct dwarf_entry entry)
{
    Dwarf_Die root;
    return dwarf_diecu(&entry.die, &root, NULL, NULL) ? dwarf_srclang(&root) : -1;
}

/* In C, a struct that is defined within another still has the file for its scope. */
static bool find_scope(struct dwarf_entry entry, struct dwarf_entry *scope)
{
    int language = language_of(entry);
    return language != DW_LANG_C && language != DW_LANG_C89 && language != DW_LANG_C99 &&
           language != DW_LANG_C11 && type_index_scope(entry, scope);
}

static void add_full_name(struct buffer *into, struct dwarf_entry entry, int depth)
{
    struct dwarf_entry scope;
    if (depth < TYPE_SCOPE_DEPTH_MAX && find_scope(entry, &scope)) {
        add_full_name(into, scope, depth + 1);
        buffer_add(into, "::");
    }
    const char *name = record_own_name(entry);
    bool is_namespace = dwarf_tag(&entry.die) == DW_TAG_namespace;
    buffer_add(into, *name ? name : is_namespace ? "(anonymous namespace)" : "{...}");
}

void record_add_full_name(struct buffer *into, struct dwarf_entry entry)
{
    add_full_name(into, entry, 0);
}

bool record_is_declaration(struct dwarf_entry type)
{
    return type_is_record(&type) && dwarf_hasattr(&type.die, DW_AT_declaration);
}

bool record_is_polymorphic(struct dwarf_entry record)
{
    return type_is_record(&record) && dwarf_hasattr(&record.die, DW_AT_containing_type);
}

bool record_is_rust(struct dwarf_entry type)
{
    return language_of(type) == DW_LANG_Rust;
}

bool record_is_library(struct dwarf_entry record)
{
    struct dwarf_entry outermost = record;
    for (int i = 0; i < TYPE_SCOPE_DEPTH_MAX && find_scope(outermost, &outermost);)
        i++;
    if (dwarf_tag(&outermost.die) != DW_TAG_namespace)
        return false;
    const char *name = record_own_name(outermost);
    return strcmp(name, "std") == 0 || strcmp(name, "__gnu_cxx") == 0 ||
           (record_is_rust(record) && (strcmp(name, "core") == 0 || strcmp(name, "alloc") == 0 ||
                                       strcmp(name, "hashbrown") == 0));
}

bool record_is_flexible(struct dwarf_entry record)
{
    for (int depth = 0; depth < LAYOUT_NESTING_MAX && type_is_record(&record); depth++) {
        struct dwarf_entry last = {0};
        for (struct type_member member = {0}; type_next_member(&record, &member);)
            last = member.entry;
        if (!last.file || !type_peeled_of(last, &record))
            return false;
        uint64_t lengths[TYPE_DIMENSIONS_MAX];
        if (dwarf_tag(&record.die) == DW_TAG_array_type)
            return type_dimensions(&record, lengths) && lengths[0] <= 1 &&
                   !record_is_rust(record) && *record_own_name(last) != '_';
    }
    return false;
}

static bool is_among(const char *name, const char *const *names)
{
    while (*names && strcmp(name, *names) != 0)
        names++;
    return *names;
}

bool record_argument(struct dwarf_entry record, const char *const *names, struct dwarf_entry *type)
{
    struct dwarf_entry child;
    for (bool more = dwarf_entry_child(&record, &child); more; more = dwarf_entry_next(&child)) {
        if (dwarf_tag(&child.die) == DW_TAG_template_type_parameter &&
            (!names || is_among(record_own_name(child), names)))
            return type_peeled_of(child, type);
    }
    return false;
}

uint64_t record_loose_key(struct dwarf_entry type)
{
    uint64_t key = 0;
    for (int depth = 0; depth < LAYOUT_NESTING_MAX; depth++) {
        if (type_is_pointer(&type) || dwarf_tag(&type.die) == DW_TAG_array_type) {
            key = record_hash_text(key, type_is_pointer(&type) ? "*" : "[]");
            if (!type_peeled_of(type, &type))
                break;
            continue;
        }
        const char *name = record_own_name(type);
        for (struct type_member member = {0};
             !*name && type_is_record(&type) && type_next_member(&type, &member);)
            key = record_hash_text(key, record_own_name(member.entry));
        return record_hash_text(key, name);
    }
    return key;
}
