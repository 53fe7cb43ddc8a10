#include "backtracer/symbols/expression/call_path.h"

#include <dwarf.h>

#include "backtracer/symbols/variables/types.h"

const char *call_path_arguments(struct dwarf_entry function)
{
    struct dwarf_entry child;
    for (bool more = dwarf_entry_child(&function, &child); more; more = dwarf_entry_next(&child)) {
        if (dwarf_tag(&child.die) == DW_TAG_formal_parameter &&
            !dwarf_hasattr(&child.die, DW_AT_artificial))
            return "...";
    }
    return "";
}

static bool is_in_slot(struct dwarf_entry *method, uint64_t slot)
{
    Dwarf_Attribute value;
    Dwarf_Block block;
    if (dwarf_formblock(dwarf_attr(&method->die, DW_AT_vtable_elem_location, &value), &block))
        return false;
    struct reader bytes = reader_over(block.data, block.length);
    return reader_number(&bytes, 1) == DW_OP_constu && reader_uleb128(&bytes) == slot;
}

/* A class shares its table with the base that it begins with. */
static bool find_method(struct path_finder *finder, struct dwarf_entry class, uint64_t slot,
                        int depth, struct dwarf_entry *method)
{
    for (bool more = dwarf_entry_child(&class, method); more; more = dwarf_entry_next(method)) {
        if (dwarf_tag(&method->die) == DW_TAG_subprogram && is_in_slot(method, slot))
            return true;
    }
    struct type_member member = {0};
    struct dwarf_entry base;
    while (depth < PATH_DEPTH_MAX && ++finder->effort < PATH_EFFORT_MAX &&
           type_next_member(&class, &member)) {
        if (member.is_base && member.has_offset && !member.bit_offset &&
            path_type_of(finder, member.entry, &base) &&
            find_method(finder, base, slot, depth + 1, method))
            return true;
    }
    return false;
}

struct path call_path_into_vtable(struct path_finder *finder, struct path at, struct sum distance)
{
    struct dwarf_entry method;
    at.is_vtable = false;
    at.type.file = NULL;
    if (distance.count || distance.offset < 0 || distance.offset % 8 ||
        !find_method(finder, at.owner, (uint64_t)distance.offset / 8, 0, &method))
        return path_fitting(at, FIT_POINTER);
    const char *name = dwarf_entry_name(method);
    /* A destructor has two slots, and clang lists it in the first of the table. */
    if (name && *name != '~')
        at.spelling = spell_member(&finder->speller, at.spelling, at.owner, name);
    if (!name || *name == '~' || at.spelling.hidden)
        return path_fitting(at, FIT_POINTER);
    at.spelling.text = arena_format(finder->speller.arena, "%s(%s)", at.spelling.text,
                                    call_path_arguments(method));
    at.is_method = true;
    return path_fitting(at, FIT_EXACT);
}

struct path call_path_of(struct path_finder *finder, struct path function)
{
    struct dwarf_entry type;
    if (function.fit != FIT_EXACT || function.is_vtable || function.spelling.hidden)
        return (struct path){0};
    if (function.is_method)
        return function;
    if (!type_peeled_of(function.type, &type) || dwarf_tag(&type.die) != DW_TAG_subroutine_type)
        return (struct path){0};
    const char *callee = spell_operand(&finder->speller, function.spelling);
    if (finder->speller.is_rust && strchr(callee, '.'))
        callee = arena_format(finder->speller.arena, "(%s)", callee);
    function.spelling = (struct spelling){
        arena_format(finder->speller.arena, "%s(%s)", callee, call_path_arguments(type))};
    return function;
}
