#include "backtracer/symbols/values/format.h"

#include <dwarf.h>

#include "backtracer/symbols/values/cxx_library.h"
#include "backtracer/symbols/values/cxx_string.h"
#include "backtracer/symbols/values/numbers.h"
#include "backtracer/symbols/values/records.h"
#include "backtracer/symbols/values/rust_library.h"
#include "backtracer/symbols/values/strings.h"

enum {
    NESTING_MAX = 12,
    POINTERS_FOLLOWED_MAX = 2,
    ELEMENTS_MAX = 16,
    INNER_ELEMENTS_MAX = 8,
    SYMBOL_SHOWN_MAX = 200,
};

static void add_symbol(struct printer *printer, uint64_t address)
{
    const struct value_context *context = printer->context;
    AUTO_BUFFER struct buffer name = {0};
    if (!context->name_address || !context->name_address(context->owner, address, &name))
        return;
    buffer_add(printer->text, " <");
    strings_add_capped(printer->text, buffer_text(&name), SYMBOL_SHOWN_MAX);
    buffer_add(printer->text, ">");
}

/* False if there is no more to say. */
static bool print_address(struct printer *printer, struct object pointer, struct object *target)
{
    if (!object_follow(printer, pointer, target)) {
        printer_add_missing(printer, pointer);
        return false;
    }
    if (target->held)
        printer_add_missing(printer, *target);
    else
        buffer_add_number(printer->text, "0x", target->at, 16);
    return target->held || target->at;
}

static bool can_be_shown(struct printer *printer, struct dwarf_entry type)
{
    return type_peel(&type) && dwarf_tag(&type.die) != DW_TAG_subroutine_type &&
           (dwarf_tag(&type.die) == DW_TAG_array_type || printer_size_of(printer, type));
}

static void print_target(struct printer *printer, struct object target)
{
    uint8_t byte;
    printer->pointers++;
    if (target.held || object_read(printer, target, &byte, 1))
        format_object(printer, target);
    else
        printer_add_missing(printer, target);
    printer->pointers--;
}

void format_pointer(struct printer *printer, struct object pointer, const struct dwarf_entry *type)
{
    struct object target;
    if (!print_address(printer, pointer, &target) || !type || printer->records ||
        printer->pointers >= POINTERS_FOLLOWED_MAX || !can_be_shown(printer, *type))
        return;
    target.type = *type;
    buffer_add(printer->text, " -> ");
    print_target(printer, target);
}

void format_unmeasured(struct printer *printer, struct object pointer)
{
    struct object first;
    if (!object_follow(printer, pointer, &first) || first.held) {
        printer_add_missing(printer, pointer);
        return;
    }
    buffer_add_number(printer->text, "0x", first.at, 16);
    buffer_add(printer->text, " (length unknown)");
}

static void print_plain_pointer(struct printer *printer, struct object pointer)
{
    struct dwarf_entry type;
    struct object target;
    bool has_type = type_of(pointer.type, &type);
    bool has_c_strings = printer->syntax == SYNTAX_C || printer->syntax == SYNTAX_CXX;
    bool is_plain = dwarf_tag(&pointer.type.die) == DW_TAG_pointer_type;
    size_t character_size =
        has_type && has_c_strings && is_plain ? strings_character_size(type) : 0;
    if (character_size) {
        if (!print_address(printer, pointer, &target))
            return;
        buffer_add(printer->text, " ");
        strings_print(printer, target, character_size, UINT64_MAX, STRING_ENDS_AT_NUL);
    } else if (!has_type || type_points_to_function(pointer.type)) {
        if (print_address(printer, pointer, &target) && !target.held)
            add_symbol(printer, target.at);
    } else {
        format_pointer(printer, pointer, &type);
    }
}

/* As the Itanium ABI has it. */
static void print_member_pointer(struct printer *printer, struct object pointer)
{
    struct object target;
    int64_t offset;
    if (type_points_to_function(pointer.type)) {
        if (print_address(printer, pointer, &target) && !target.held)
            add_symbol(printer, target.at);
    } else if (!object_read(printer, pointer, &offset, sizeof offset)) {
        printer_add_missing(printer, pointer);
    } else if (offset == -1) {
        buffer_add(printer->text, "nullptr");
    } else {
        buffer_add_number(printer->text, "offset ", (uint64_t)offset, 10);
    }
}

bool format_next_element(struct printer *printer, struct sequence *sequence)
{
    const char *brackets = printer->syntax == SYNTAX_RUST ? "[]" : "{}";
    if (sequence->next == 0)
        buffer_append(printer->text, brackets, 1);
    bool has_more = sequence->next < sequence->length;
    buffer_add(printer->text, has_more && sequence->next ? ", " : "");
    if (has_more && sequence->next < (printer->records ? INNER_ELEMENTS_MAX : ELEMENTS_MAX) &&
        printer_has_room(printer)) {
        sequence->next++;
        return true;
    }
    buffer_format(printer->text, "%s%c", has_more ? ELLIPSIS : "", brackets[1]);
    if (has_more)
        printer_add_length(printer, sequence->length);
    return false;
}

void format_sequence(struct printer *printer, struct object first, uint64_t length)
{
    uint64_t size = printer_size_of(printer, first.type);
    uint8_t byte;
    if (length && size && !first.held && !object_read(printer, first, &byte, 1)) {
        printer_add_missing(printer, first);
        printer_add_length(printer, length);
        return;
    }
    for (struct sequence all = {length}; format_next_element(printer, &all);) {
        if (size || printer->syntax == SYNTAX_RUST)
            format_object(printer, object_at(first, (all.next - 1) * size));
        else
            buffer_add(printer->text, "{" ELLIPSIS "}");
    }
}

/* Outermost first. Returns how many, or 0 if a length cannot be told. */
static size_t measure_array(struct printer *printer, struct dwarf_entry *array,
                            uint64_t lengths[TYPE_DIMENSIONS_MAX])
{
    const struct value_context *context = printer->context;
    bool is_by_column = dwarf_entry_number(array, DW_AT_ordering, 0) == DW_ORD_col_major;
    size_t count = 0;
    struct dwarf_entry range;
    for (bool more = dwarf_entry_child(array, &range); more; more = dwarf_entry_next(&range)) {
        uint64_t length;
        if (count == TYPE_DIMENSIONS_MAX || dwarf_hasattr(&range.die, DW_AT_byte_stride) ||
            !(type_range_length(&range, &length) ||
              (context->count_elements &&
               context->count_elements(context->owner, &range, &length))))
            return 0;
        if (is_by_column)
            memmove(lengths + 1, lengths, count * sizeof *lengths);
        lengths[is_by_column ? 0 : count] = length;
        count++;
    }
    return count;
}

static size_t text_character_size(struct printer *printer, struct dwarf_entry element)
{
    bool is_text = printer->syntax != SYNTAX_RUST && strings_is_text(element);
    return is_text ? strings_character_size(element) : 0;
}

static void print_dimensions(struct printer *printer, struct object first, const uint64_t *lengths,
                             size_t count)
{
    if (count == 1) {
        size_t character_size = text_character_size(printer, first.type);
        if (character_size)
            strings_print(printer, first, character_size, *lengths, STRING_ENDS_AT_NUL);
        else
            format_sequence(printer, first, *lengths);
        return;
    }
    uint64_t stride = printer_size_of(printer, first.type);
    for (size_t i = 1; i < count; i++)
        stride *= lengths[i];
    for (struct sequence rows = {*lengths}; format_next_element(printer, &rows);)
        print_dimensions(printer, object_at(first, (rows.next - 1) * stride), lengths + 1,
                         count - 1);
}

static void print_array(struct printer *printer, struct object array)
{
    uint64_t lengths[TYPE_DIMENSIONS_MAX];
    size_t count = measure_array(printer, &array.type, lengths);
    struct object first = array;
    /* With a data location, as in Fortran, the object is only a descriptor. */
    bool is_direct =
        type_of(array.type, &first.type) && !dwarf_hasattr(&array.type.die, DW_AT_data_location);
    /* `char name[0]` at the end of a struct means `char name[]`, and is not empty. */
    if (is_direct && count && (lengths[0] || !printer->records || printer->syntax == SYNTAX_RUST))
        print_dimensions(printer, first, lengths, count);
    else
        buffer_add(printer->text, "{" ELLIPSIS "}");
}

static void print_record(struct printer *printer, struct object record)
{
    if (cxx_string_print(printer, record))
        return;
    if (!printer_resolve(printer, &record.type))
        buffer_add(printer->text, "{" ELLIPSIS "}");
    else if (!cxx_library_print(printer, record) && !rust_library_print(printer, record))
        records_print(printer, record);
}

static void print_by_kind(struct printer *printer, struct object object)
{
    struct object peeled = object;
    int tag = type_peel(&peeled.type) ? dwarf_tag(&peeled.type.die) : DW_TAG_invalid;
    uint64_t size = type_size(peeled.type);
    if (size && object_is_absent(object, size))
        printer_add_missing(printer, object);
    else if (tag == DW_TAG_base_type || tag == DW_TAG_enumeration_type)
        numbers_print(printer, object, 0, 0);
    else if (type_is_pointer(&peeled.type))
        print_plain_pointer(printer, peeled);
    else if (type_is_record(&peeled.type))
        print_record(printer, peeled);
    else if (tag == DW_TAG_array_type)
        print_array(printer, peeled);
    else if (tag == DW_TAG_ptr_to_member_type)
        print_member_pointer(printer, peeled);
    else if (tag == DW_TAG_string_type && size &&
             !dwarf_hasattr(&peeled.type.die, DW_AT_string_length))
        strings_print(printer, object, 1, size, STRING_ENDS_AT_LENGTH);
    else if (tag == DW_TAG_unspecified_type && printer->syntax == SYNTAX_CXX)
        buffer_add(printer->text, "nullptr");
    else
        buffer_add(printer->text, ELLIPSIS);
}

void format_object(struct printer *printer, struct object object)
{
    if (printer->objects++ < NESTING_MAX)
        print_by_kind(printer, object);
    else
        buffer_add(printer->text, ELLIPSIS);
    printer->objects--;
}

bool value_format(struct buffer *text, const struct value *value,
                  const struct value_context *context)
{
    struct object object = {value->type, value, 0};
    if (value->is_in_memory)
        object = (struct object){value->type, NULL, value->address};
    else if (value->size && object_is_absent(object, value->size))
        return false;
    struct printer printer = {text, context, syntax_of(&object.type, context), text->length};
    format_object(&printer, object);
    /* What is known may be of no use, as a vector's capacity alone is. */
    bool is_known = !object.held || strcmp(buffer_text(text) + printer.start, OPTIMISED_OUT) != 0;
    if (!is_known)
        buffer_truncate(text, printer.start);
    return is_known;
}
