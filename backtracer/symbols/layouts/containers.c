#include "backtracer/symbols/layouts/containers.h"

#include <dwarf.h>

#include "backtracer/symbols/layouts/records.h"
#include "backtracer/symbols/values/short_name.h"

enum {
    STEPS_MAX = 256 /* of one search through members */
};

bool container_is_node(struct dwarf_entry record)
{
    const char *name = record_own_name(record);
    const char *word = type_is_record(&record) ? strcasestr(name, "node") : NULL;
    return word && word < name + strcspn(name, "<") && record_is_library(record);
}

static bool member_type(struct catalogue *catalogue, struct type_member *member,
                        struct dwarf_entry *type)
{
    return type_peeled_of(member->entry, type) && catalogue_define(catalogue, type);
}

/* gcc lists no arguments for std::allocator, but does for its base. */
static bool find_allocated(struct catalogue *catalogue, struct dwarf_entry allocator,
                           struct dwarf_entry *type)
{
    struct type_member first = {0};
    return record_argument(allocator, NULL, type) ||
           (type_next_member(&allocator, &first) && first.is_base &&
            member_type(catalogue, &first, &allocator) && record_argument(allocator, NULL, type));
}

static bool is_of_template(struct dwarf_entry record, const char *instance)
{
    return strncmp(record_own_name(record), instance, strcspn(instance, "<") + 1) == 0;
}

static bool find_node(struct catalogue *catalogue, struct dwarf_entry record, const char *allocator,
                      struct dwarf_entry *node, int *room)
{
    if (is_of_template(record, allocator))
        return find_allocated(catalogue, record, node) && container_is_node(*node) &&
               catalogue_define(catalogue, node);
    struct dwarf_entry type;
    for (struct type_member member = {0}; --*room > 0 && type_next_member(&record, &member);) {
        if (member_type(catalogue, &member, &type) && type_is_record(&type) &&
            find_node(catalogue, type, allocator, node, room))
            return true;
    }
    return false;
}

const struct container *container_recognise(struct catalogue *catalogue, struct dwarf_entry record)
{
    static const char *const parameters[] = {"_Alloc", "_Allocator", "A", NULL};
    struct dwarf_entry allocator;
    struct container found = {0};
    if (!record_argument(record, parameters, &allocator))
        return NULL;
    found.has_nodes =
        find_node(catalogue, record, record_own_name(allocator), &found.item, &(int){STEPS_MAX});
    if (!found.has_nodes && !record_argument(record, NULL, &found.item))
        return NULL;
    AUTO_BUFFER struct buffer full = {0}, shortened = {0};
    record_add_full_name(&full, record);
    short_name_format(&shortened, buffer_text(&full));
    found.name = arena_string(&catalogue->arena, buffer_text(&shortened));
    found.key = record_hash_text(0, found.name);
    return memcpy(arena_alloc(&catalogue->arena, sizeof found), &found, sizeof found);
}

static bool derives_from(struct catalogue *catalogue, struct dwarf_entry record, uint64_t base,
                         int *room)
{
    if (record_loose_key(record) == base)
        return true;
    struct dwarf_entry type;
    for (struct type_member member = {0}; --*room > 0 && type_next_member(&record, &member);) {
        if (member.is_base && member.has_offset && !member.bit_offset &&
            member_type(catalogue, &member, &type) && derives_from(catalogue, type, base, room))
            return true;
    }
    return false;
}

bool container_links_by(struct catalogue *catalogue, const struct container *container,
                        struct dwarf_entry type)
{
    return container->has_nodes && type_is_record(&type) &&
           derives_from(catalogue, container->item, record_loose_key(type), &(int){STEPS_MAX});
}

static bool is_bytes(struct dwarf_entry type, uint64_t size, int *room)
{
    struct dwarf_entry inner;
    if (type_size(type) != size)
        return false;
    if (dwarf_tag(&type.die) == DW_TAG_array_type)
        return type_of(type, &inner) && type_size(inner) == 1;
    for (struct type_member member = {0};
         type_is_record(&type) && --*room > 0 && type_next_member(&type, &member);) {
        if (type_peeled_of(member.entry, &inner) && is_bytes(inner, size, room))
            return true;
    }
    return false;
}

void container_see_through(struct catalogue *catalogue, struct dwarf_entry record,
                           struct dwarf_entry *type)
{
    /* A union may hold something else, or nothing yet. */
    struct dwarf_entry argument;
    if (dwarf_tag(&record.die) != DW_TAG_union_type &&
        is_bytes(*type, type_size(*type), &(int){STEPS_MAX}) &&
        (dwarf_tag(&type->die) == DW_TAG_array_type || record_is_library(*type)) &&
        record_argument(record, NULL, &argument) && catalogue_define(catalogue, &argument) &&
        type_size(argument) == type_size(*type) && !record_is_rust(record))
        *type = argument;
}
