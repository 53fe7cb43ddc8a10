#include "backtracer/symbols/variables/types.h"

#include <dwarf.h>

#include "backtracer/symbols/variables/type_units.h"

enum {
    NESTING_MAX = 32
};

bool type_of(struct dwarf_entry entry, struct dwarf_entry *type)
{
    return dwarf_entry_inherit(&entry, DW_AT_type) && type_units_follow(&entry, DW_AT_type, type);
}

bool type_peel(struct dwarf_entry *type)
{
    for (int i = 0; i < NESTING_MAX; i++) {
        switch (dwarf_tag(&type->die)) {
        case DW_TAG_typedef:
        case DW_TAG_const_type:
        case DW_TAG_volatile_type:
        case DW_TAG_restrict_type:
        case DW_TAG_atomic_type:
        case DW_TAG_immutable_type:
            if (!type_of(*type, type))
                return false;
            break;
        default:
            return true;
        }
    }
    return false;
}

bool type_peeled_of(struct dwarf_entry entry, struct dwarf_entry *type)
{
    return type_of(entry, type) && type_peel(type);
}

bool type_is_pointer(struct dwarf_entry *type)
{
    int tag = dwarf_tag(&type->die);
    return tag == DW_TAG_pointer_type || tag == DW_TAG_reference_type ||
           tag == DW_TAG_rvalue_reference_type;
}

bool type_points_to_function(struct dwarf_entry pointer)
{
    struct dwarf_entry target;
    return type_peeled_of(pointer, &target) && dwarf_tag(&target.die) == DW_TAG_subroutine_type;
}

bool type_is_record(struct dwarf_entry *type)
{
    int tag = dwarf_tag(&type->die);
    return tag == DW_TAG_structure_type || tag == DW_TAG_class_type || tag == DW_TAG_union_type;
}

/* False if it is absent, an expression or a variable. */
static bool read_bound(struct dwarf_entry *range, unsigned attribute, uint64_t *bound)
{
    *bound = dwarf_entry_number(range, attribute, 0);
    return *bound || !dwarf_entry_number(range, attribute, 1);
}

bool type_range_length(struct dwarf_entry *range, uint64_t *length)
{
    if (dwarf_hasattr(&range->die, DW_AT_count))
        return read_bound(range, DW_AT_count, length) && *length != UINT64_MAX;
    Dwarf_Die root;
    Dwarf_Sword usual = 0;
    if (dwarf_diecu(&range->die, &root, NULL, NULL))
        dwarf_default_lower_bound(dwarf_srclang(&root), &usual);
    uint64_t lower = (uint64_t)usual, upper;
    if (!read_bound(range, DW_AT_upper_bound, &upper) ||
        (dwarf_hasattr(&range->die, DW_AT_lower_bound) &&
         !read_bound(range, DW_AT_lower_bound, &lower)))
        return false;
    *length = upper - lower + 1;
    return true;
}

size_t type_dimensions(struct dwarf_entry *array, uint64_t lengths[TYPE_DIMENSIONS_MAX])
{
    size_t count = 0;
    struct dwarf_entry range;
    for (bool more = dwarf_entry_child(array, &range); more && count < TYPE_DIMENSIONS_MAX;
         more = dwarf_entry_next(&range)) {
        if (dwarf_tag(&range.die) != DW_TAG_subrange_type)
            continue;
        if (!type_range_length(&range, &lengths[count]))
            lengths[count] = 0;
        count++;
    }
    return count;
}

uint64_t type_size(struct dwarf_entry type)
{
    uint64_t elements = 1;
    for (int i = 0; i < NESTING_MAX && type_peel(&type); i++) {
        uint64_t size = dwarf_entry_number(&type, DW_AT_byte_size, 0);
        if (!size && type_is_pointer(&type))
            size = sizeof(uint64_t);
        if (!size && dwarf_tag(&type.die) == DW_TAG_ptr_to_member_type)
            size = (type_points_to_function(type) ? 2 : 1) * sizeof(uint64_t);
        if (size)
            return __builtin_mul_overflow(size, elements, &size) ? 0 : size;

        int tag = dwarf_tag(&type.die);
        uint64_t lengths[TYPE_DIMENSIONS_MAX];
        size_t count = tag == DW_TAG_array_type ? type_dimensions(&type, lengths) : 0;
        for (size_t j = 0; j < count; j++) {
            if (__builtin_mul_overflow(elements, lengths[j], &elements))
                return 0;
        }
        if ((!count && tag != DW_TAG_enumeration_type) || !type_of(type, &type))
            return 0;
    }
    return 0;
}

/* DWARF 2 and 3 give even a fixed offset as an expression. */
static bool read_byte_offset(struct dwarf_entry *member, uint64_t *offset)
{
    Dwarf_Attribute value;
    Dwarf_Block block;
    *offset = 0;
    if (!dwarf_attr(&member->die, DW_AT_data_member_location, &value))
        return true;
    if (dwarf_formblock(&value, &block) != 0)
        return dwarf_formudata(&value, offset) == 0;
    struct reader bytes = reader_over(block.data, block.length);
    bool is_sum = reader_number(&bytes, 1) == DW_OP_plus_uconst;
    *offset = reader_uleb128(&bytes);
    return is_sum && !bytes.failed && !bytes.left;
}

static void place_member(struct type_member *member)
{
    struct dwarf_entry *entry = &member->entry;
    uint64_t offset;
    member->has_offset = read_byte_offset(entry, &offset);
    member->bit_size = dwarf_entry_number(entry, DW_AT_bit_size, 0);
    member->bit_offset = offset * 8 + dwarf_entry_number(entry, DW_AT_data_bit_offset, 0);
    if (!dwarf_hasattr(&entry->die, DW_AT_bit_offset))
        return;
    /* The older form counts from the most significant bit of the word that holds the field. */
    struct dwarf_entry type;
    uint64_t word_size = type_of(*entry, &type) ? type_size(type) : 0;
    member->bit_offset += dwarf_entry_number(entry, DW_AT_byte_size, word_size) * 8 -
                          dwarf_entry_number(entry, DW_AT_bit_offset, 0) - member->bit_size;
}

bool type_next_member(struct dwarf_entry *record, struct type_member *member)
{
    struct dwarf_entry *entry = &member->entry;
    for (bool more = entry->file ? dwarf_entry_next(entry) : dwarf_entry_child(record, entry); more;
         more = dwarf_entry_next(entry)) {
        int tag = dwarf_tag(&entry->die);
        member->is_base = tag == DW_TAG_inheritance;
        if (member->is_base ||
            (tag == DW_TAG_member && !dwarf_hasattr(&entry->die, DW_AT_declaration))) {
            place_member(member);
            return true;
        }
    }
    return false;
}
