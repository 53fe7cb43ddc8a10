#include "backtracer/symbols/values/shape.h"

#include <dwarf.h>

#include "backtracer/symbols/values/format.h"
#include "backtracer/symbols/variables/type_index.h"

enum {
    DEPTH_MAX = 12,
    MEMBERS_MAX = 64, /* in all of one shape */
};

static bool add_leaves(struct printer *printer, struct object record, struct shape *shape,
                       int depth, int *budget)
{
    for (struct type_member member = {0}; type_next_member(&record.type, &member);) {
        struct object part;
        const char *name = dwarf_entry_name(member.entry);
        if (depth == DEPTH_MAX || --*budget < 0 ||
            !object_member(printer, record, &member, &part) ||
            !printer_resolve(printer, &part.type))
            return false;
        if (type_is_record(&part.type)) {
            if (!add_leaves(printer, part, shape, depth + 1, budget))
                return false;
            continue;
        }
        size_t count = strlen(shape->kinds);
        if (!type_size(part.type))
            continue;
        if (count == SHAPE_LEAVES_MAX)
            return false;
        bool is_number = dwarf_tag(&part.type.die) == DW_TAG_base_type && !member.bit_size;
        shape->kinds[count] = type_is_pointer(&part.type) ? 'p' : is_number ? 'n' : '?';
        shape->leaves[count] = part;
        shape->names[count] = name ? name : "";
    }
    return true;
}

bool shape_of(struct printer *printer, struct object record, struct shape *shape)
{
    int budget = MEMBERS_MAX;
    *shape = (struct shape){0};
    return add_leaves(printer, record, shape, 0, &budget);
}

bool shape_type_argument(struct dwarf_entry *record, struct dwarf_entry *argument)
{
    struct dwarf_entry child;
    for (bool more = dwarf_entry_child(record, &child); more; more = dwarf_entry_next(&child)) {
        if (dwarf_tag(&child.die) == DW_TAG_template_type_parameter)
            return type_of(child, argument);
    }
    return false;
}

const char *shape_namespace(struct dwarf_entry type, const char **inner)
{
    const char *outer = *inner = "";
    for (int i = 0; i < TYPE_SCOPE_DEPTH_MAX && type_index_scope(type, &type); i++) {
        const char *name = dwarf_entry_name(type);
        outer = name ? name : "";
        if (i == 0)
            *inner = outer;
    }
    return outer;
}

bool shape_is_template(const char *name, const char *template)
{
    return starts_with(name, template) && strcspn(name, "<") == strlen(template);
}

bool shape_print_wrapped(struct printer *printer, struct object record)
{
    struct object only = {0}, part;
    struct shape shape;
    for (struct type_member member = {0}; type_next_member(&record.type, &member);) {
        if (member.bit_size || !printer_has_room(printer) ||
            !object_member(printer, record, &member, &part))
            return false;
        struct object peeled = part;
        if (type_peel(&peeled.type) && type_is_record(&peeled.type) &&
            !dwarf_hasattr(&peeled.type.die, DW_AT_declaration) &&
            type_size(peeled.type) <= (printer->syntax == SYNTAX_CXX) &&
            shape_of(printer, peeled, &shape) && shape_is(&shape, ""))
            continue;
        if (only.type.file)
            return false;
        only = part;
    }
    if (only.type.file)
        format_object(printer, only);
    return only.type.file;
}
