#include "backtracer/symbols/values/printer.h"

#include <dwarf.h>

#include "backtracer/symbols/values/cxx_string.h"
#include "backtracer/symbols/variables/type_index.h"

enum {
    TEXT_ROOM = 512, /* past this, what is open is only closed */
    STEPS_MAX = 4096,
};

static int language_of_unit(Dwarf_Die *die)
{
    Dwarf_Die root;
    return dwarf_diecu(die, &root, NULL, NULL) ? dwarf_srclang(&root) : -1;
}

enum syntax syntax_of(struct dwarf_entry *type, const struct value_context *context)
{
    enum { /* not in every dwarf.h */
        CXX_17 = 0x2a,
        CXX_20 = 0x2b,
        C_17 = 0x2c,
        CXX_23 = 0x3a,
        C_23 = 0x3e
    };
    int language = language_of_unit(&type->die);
    switch (language > 0 ? language : language_of_unit(&context->unit->tree.root.die)) {
    case DW_LANG_C89:
    case DW_LANG_C:
    case DW_LANG_C99:
    case DW_LANG_C11:
    case C_17:
    case C_23:
        return SYNTAX_C;
    case DW_LANG_C_plus_plus:
    case DW_LANG_C_plus_plus_03:
    case DW_LANG_C_plus_plus_11:
    case DW_LANG_C_plus_plus_14:
    case CXX_17:
    case CXX_20:
    case CXX_23:
        return SYNTAX_CXX;
    case DW_LANG_Rust:
        return SYNTAX_RUST;
    default:
        return SYNTAX_OTHER;
    }
}

bool printer_has_room(struct printer *printer)
{
    return printer->text->length - printer->start < TEXT_ROOM && printer->steps++ < STEPS_MAX;
}

void printer_add_missing(struct printer *printer, struct object object)
{
    buffer_add(printer->text, object.held ? OPTIMISED_OUT : "<unreadable>");
}

void printer_add_invalid(struct printer *printer)
{
    buffer_add(printer->text, "<invalid>");
}

void printer_add_length(struct printer *printer, uint64_t length)
{
    buffer_add_number(printer->text, " (length ", length, 10);
    buffer_add(printer->text, ")");
}

bool printer_resolve(struct printer *printer, struct dwarf_entry *type)
{
    if (!type_peel(type))
        return false;
    return !type_is_record(type) || !dwarf_hasattr(&type->die, DW_AT_declaration) ||
           type_index_define(printer->context->lookup, printer->syntax == SYNTAX_C, type);
}

uint64_t printer_size_of(struct printer *printer, struct dwarf_entry type)
{
    uint64_t size = type_size(type);
    if (size || !type_peel(&type))
        return size;
    struct cxx_string_layout string;
    if (cxx_string_layout_of(printer, type, &string))
        return string.size;
    return printer_resolve(printer, &type) ? type_size(type) : 0;
}

bool object_read(struct printer *printer, struct object object, void *into, size_t size)
{
    const struct value memory = {.is_in_memory = true};
    return value_read(object.held ? object.held : &memory, printer->context, object.at, into, size);
}

bool object_read_bits(struct printer *printer, struct object object, uint64_t first, uint64_t count,
                      unsigned __int128 *bits)
{
    const struct value *held = object.held;
    *bits = 0;
    if (count > 8 * sizeof *bits)
        return false;
    if (first == 0 && count % 8 == 0)
        return object_read(printer, object, bits, count / 8);
    for (uint64_t i = 0; i < count; i++) {
        struct object byte = object_at(object, (first + i) / 8);
        uint8_t content, mask = 1U << (first + i) % 8;
        if (held && byte.at < held->size && held->known[byte.at] & mask)
            content = held->bytes[byte.at];
        else if (held || !object_read(printer, byte, &content, 1))
            return false;
        *bits |= (unsigned __int128)((content & mask) != 0) << i;
    }
    return true;
}

bool object_read_number(struct printer *printer, struct object object, uint64_t *number)
{
    uint64_t size = type_size(object.type);
    *number = 0;
    return size && size <= sizeof *number && object_read(printer, object, number, size);
}

static const struct implicit_pointer *implicit_within(struct object object, uint64_t size)
{
    for (size_t i = 0; object.held && i < object.held->pointer_count; i++) {
        if (object.held->pointers[i].position - object.at < size)
            return &object.held->pointers[i];
    }
    return NULL;
}

bool object_is_absent(struct object object, uint64_t size)
{
    if (!object.held || implicit_within(object, size))
        return false;
    for (uint64_t at = object.at; at < object.held->size && at - object.at < size; at++) {
        if (object.held->known[at])
            return false;
    }
    return true;
}

bool object_follow(struct printer *printer, struct object pointer, struct object *target)
{
    const struct implicit_pointer *implicit = implicit_within(pointer, 1);
    *target = (struct object){0};
    if (!implicit)
        return object_read(printer, pointer, &target->at, sizeof target->at);
    target->held = implicit->referent.is_in_memory ? NULL : &implicit->referent;
    target->at = implicit->offset + (target->held ? 0 : implicit->referent.address);
    return true;
}

/*
 * Its offset is in the table of virtual functions. Compilers write `dup, deref, N, minus, deref,
 * plus`, and differ only in how they spell N.
 */
static bool find_virtual_base(struct printer *printer, struct object record,
                              struct type_member *base, uint64_t *offset)
{
    Dwarf_Attribute value;
    Dwarf_Block block;
    if (dwarf_formblock(dwarf_attr(&base->entry.die, DW_AT_data_member_location, &value), &block))
        return false;
    struct reader steps = reader_over(block.data, block.length);
    if (reader_number(&steps, 2) != (DW_OP_dup | DW_OP_deref << 8))
        return false;
    uint64_t atom = reader_number(&steps, 1), back = atom - DW_OP_lit0;
    if (atom == DW_OP_constu)
        back = reader_uleb128(&steps);
    else if (atom == DW_OP_const1u || atom == DW_OP_const2u)
        back = reader_number(&steps, atom == DW_OP_const1u ? 1 : 2);
    else if (back > 31)
        return false;
    struct object table;
    return reader_number(&steps, 3) == (DW_OP_minus | DW_OP_deref << 8 | DW_OP_plus << 16) &&
           object_follow(printer, record, &table) &&
           object_read(printer, object_at(table, -back), offset, sizeof *offset);
}

bool object_member(struct printer *printer, struct object record, struct type_member *member,
                   struct object *part)
{
    uint64_t offset = member->bit_offset / 8;
    if (!member->has_offset && !find_virtual_base(printer, record, member, &offset))
        return false;
    *part = object_at(record, offset);
    return type_of(member->entry, &part->type);
}
