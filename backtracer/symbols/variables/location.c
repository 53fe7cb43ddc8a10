#include "backtracer/symbols/variables/location.h"

#include <dwarf.h>

enum {
    RANGES_MAX = 1 << 16,
    ENTRY_HEAD_MAX = 32, /* all of an entry that comes before its expression */
    /* A function's lists lie together, but are asked for in any order, and going back in a
     * compressed section means starting over. */
    KEPT_BEHIND = 128 << 10,
};

struct unit_format {
    Dwarf_Half version;
    uint8_t offset_size;
    bool is_split;
};

static struct unit_format format_of(struct source_unit *unit)
{
    struct unit_format format = {.is_split = unit->tree.root.file != unit->root.file};
    dwarf_cu_info(unit->tree.root.die.cu, &format.version, NULL, NULL, NULL, NULL, NULL,
                  &format.offset_size);
    return format;
}

static uint64_t indexed_address(struct source_unit *unit, uint64_t index, struct reader *user)
{
    struct dwarf_entry *root = &unit->tree.root;
    uint64_t offset = dwarf_entry_offset(root, DW_AT_addr_base, 0) + index * sizeof(uint64_t);
    struct reader slot = section_load(&root->file->sections[SECTION_ADDR], offset, sizeof offset);
    uint64_t address = reader_number(&slot, sizeof address);
    if (slot.failed)
        reader_fail(user);
    return address;
}

static uint64_t indexed_list(struct source_unit *unit, struct section *section, uint64_t index)
{
    size_t size = format_of(unit).offset_size;
    uint64_t header_size = size == 8 ? 20 : 12;
    uint64_t base = dwarf_entry_offset(&unit->tree.root, DW_AT_loclists_base, header_size);
    struct reader slot = section_load(section, base + index * size, size);
    uint64_t offset = reader_number(&slot, size);
    return slot.failed ? UINT64_MAX : base + offset;
}

struct location_list location_list_of(struct source_unit *unit, struct dwarf_entry *entry,
                                      unsigned attribute)
{
    struct location_list list = {unit};
    Dwarf_Attribute value;
    Dwarf_Block block;
    if (!dwarf_attr(&entry->die, attribute, &value))
        return list;
    if (dwarf_formblock(&value, &block) == 0) {
        list.lone = reader_over(block.data, block.length);
        list.format = LOCATIONS_LONE;
        return list;
    }

    struct unit_format format = format_of(unit);
    list.section = &entry->file->sections[format.version < 5 ? SECTION_LOC : SECTION_LOCLISTS];
    list.offset = dwarf_entry_offset(entry, attribute, UINT64_MAX);
    if (value.form == DW_FORM_loclistx)
        list.offset = indexed_list(unit, list.section, list.offset);
    if (list.offset >= list.section->size)
        return list;
    uint64_t behind = MIN(list.offset, KEPT_BEHIND);
    if (!section_has_loaded(list.section, list.offset))
        section_load(list.section, list.offset - behind, behind);
    dwarf_lowpc(&unit->root.die, &list.base);
    list.format = format.is_split ? LOCATIONS_GNU_SPLIT : LOCATIONS_PAIRS;
    if (format.version >= 5)
        list.format = LOCATIONS_KINDS;
    return list;
}

enum entry_kind {
    ENTRY_END,
    ENTRY_WITHOUT_RANGE,
    ENTRY_RANGE,
};

static enum entry_kind read_pair(struct location_list *list, struct reader *head,
                                 struct location_range *range)
{
    uint64_t start = reader_number(head, 8), end = reader_number(head, 8);
    if (start == UINT64_MAX) {
        list->base = end;
        return ENTRY_WITHOUT_RANGE;
    }
    *range = (struct location_range){list->base + start, list->base + end};
    return start || end ? ENTRY_RANGE : ENTRY_END;
}

static uint64_t read_indexed(struct location_list *list, struct reader *head)
{
    return indexed_address(list->unit, reader_uleb128(head), head);
}

static enum entry_kind read_kind(struct location_list *list, struct reader *head,
                                 struct location_range *range)
{
    enum {
        GNU_VIEW_PAIR = 9
    };
    switch (reader_number(head, 1)) {
    case DW_LLE_base_addressx:
        list->base = read_indexed(list, head);
        return ENTRY_WITHOUT_RANGE;
    case DW_LLE_base_address:
        list->base = reader_number(head, 8);
        return ENTRY_WITHOUT_RANGE;
    case GNU_VIEW_PAIR:
        reader_uleb128(head);
        reader_uleb128(head);
        return ENTRY_WITHOUT_RANGE;
    case DW_LLE_startx_endx:
        range->start = read_indexed(list, head);
        range->end = read_indexed(list, head);
        return ENTRY_RANGE;
    case DW_LLE_startx_length:
        range->start = read_indexed(list, head);
        range->end = range->start + (list->format == LOCATIONS_GNU_SPLIT ? reader_number(head, 4)
                                                                         : reader_uleb128(head));
        return ENTRY_RANGE;
    case DW_LLE_offset_pair:
        range->start = list->base + reader_uleb128(head);
        range->end = list->base + reader_uleb128(head);
        return ENTRY_RANGE;
    case DW_LLE_start_end:
        range->start = reader_number(head, 8);
        range->end = reader_number(head, 8);
        return ENTRY_RANGE;
    case DW_LLE_start_length:
        range->start = reader_number(head, 8);
        range->end = range->start + reader_uleb128(head);
        return ENTRY_RANGE;
    default:
        return ENTRY_END;
    }
}

bool location_list_next(struct location_list *list, struct location_range *range)
{
    if (list->format == LOCATIONS_LONE) {
        *range = (struct location_range){0, UINT64_MAX, list->lone};
        list->format = LOCATIONS_NONE;
        return true;
    }
    while (list->format != LOCATIONS_NONE && list->count++ < RANGES_MAX) {
        struct reader head = section_load(list->section, list->offset, ENTRY_HEAD_MAX);
        size_t available = head.left;
        enum entry_kind kind = list->format == LOCATIONS_PAIRS ? read_pair(list, &head, range)
                                                               : read_kind(list, &head, range);
        uint64_t size = 0;
        if (kind == ENTRY_RANGE)
            size =
                list->format == LOCATIONS_KINDS ? reader_uleb128(&head) : reader_number(&head, 2);
        if (kind == ENTRY_END || head.failed)
            break;
        list->offset += available - head.left;
        range->expression = section_load(list->section, list->offset, size);
        if (range->expression.left != size)
            break;
        list->offset += size;
        if (kind == ENTRY_RANGE)
            return true;
    }
    list->format = LOCATIONS_NONE;
    return false;
}

bool location_at(struct source_unit *unit, struct dwarf_entry *entry, unsigned attribute,
                 uint64_t address, struct reader *expression)
{
    struct location_list list = location_list_of(unit, entry, attribute);
    for (struct location_range range; location_list_next(&list, &range);) {
        if (range.start <= address && address < range.end) {
            *expression = range.expression;
            return expression->left;
        }
    }
    return false;
}

static unsigned standard_atom(unsigned atom)
{
    static const uint8_t forerunners[][2] = {
        {DW_OP_GNU_push_tls_address, DW_OP_form_tls_address},
        {DW_OP_GNU_implicit_pointer, DW_OP_implicit_pointer},
        {DW_OP_GNU_entry_value, DW_OP_entry_value},
        {DW_OP_GNU_const_type, DW_OP_const_type},
        {DW_OP_GNU_regval_type, DW_OP_regval_type},
        {DW_OP_GNU_deref_type, DW_OP_deref_type},
        {DW_OP_GNU_convert, DW_OP_convert},
        {DW_OP_GNU_reinterpret, DW_OP_reinterpret},
        {DW_OP_GNU_addr_index, DW_OP_addrx},
        {DW_OP_GNU_const_index, DW_OP_constx},
    };
    for (size_t i = 0; i < COUNT_OF(forerunners); i++) {
        if (forerunners[i][0] == atom)
            return forerunners[i][1];
    }
    return atom;
}

static uint64_t read_signed(struct reader *bytes, size_t size)
{
    uint64_t sign = UINT64_C(1) << (size * 8 - 1);
    return (reader_number(bytes, size) ^ sign) - sign;
}

static void read_operands(struct source_unit *unit, struct reader *bytes,
                          struct location_operation *operation)
{
    unsigned atom = operation->atom;
    switch (atom) {
    case DW_OP_deref:
    case DW_OP_dup ... DW_OP_over:
    case DW_OP_swap ... DW_OP_plus:
    case DW_OP_shl ... DW_OP_xor:
    case DW_OP_eq ... DW_OP_ne:
    case DW_OP_lit0 ... DW_OP_reg31:
    case DW_OP_nop:
    case DW_OP_push_object_address:
    case DW_OP_form_tls_address:
    case DW_OP_call_frame_cfa:
    case DW_OP_stack_value:
    case DW_OP_GNU_uninit:
        break;
    case DW_OP_const1u ... DW_OP_const8s: {
        size_t size = (size_t)1 << (atom - DW_OP_const1u) / 2;
        bool is_signed = (atom - DW_OP_const1u) % 2;
        operation->operand = is_signed ? read_signed(bytes, size) : reader_number(bytes, size);
        break;
    }
    case DW_OP_addr:
        operation->operand = reader_number(bytes, 8);
        break;
    case DW_OP_addrx:
    case DW_OP_constx:
        operation->operand = indexed_address(unit, reader_uleb128(bytes), bytes);
        operation->atom = atom == DW_OP_addrx ? DW_OP_addr : DW_OP_const8u;
        break;
    case DW_OP_pick:
    case DW_OP_deref_size:
        operation->operand = reader_number(bytes, 1);
        break;
    case DW_OP_bra:
    case DW_OP_skip:
        operation->operand = read_signed(bytes, 2);
        break;
    case DW_OP_GNU_parameter_ref:
        operation->operand = reader_number(bytes, 4);
        break;
    case DW_OP_constu:
    case DW_OP_plus_uconst:
    case DW_OP_regx:
    case DW_OP_piece:
    case DW_OP_convert:
    case DW_OP_reinterpret:
        operation->operand = reader_uleb128(bytes);
        break;
    case DW_OP_consts:
    case DW_OP_breg0 ... DW_OP_breg31:
    case DW_OP_fbreg:
        operation->operand = reader_leb128(bytes, true);
        break;
    case DW_OP_bregx:
    case DW_OP_bit_piece:
    case DW_OP_regval_type:
        operation->operand = reader_uleb128(bytes);
        operation->second_operand = reader_leb128(bytes, atom == DW_OP_bregx);
        break;
    case DW_OP_deref_type:
        operation->operand = reader_number(bytes, 1);
        operation->second_operand = reader_uleb128(bytes);
        break;
    case DW_OP_implicit_pointer:
        operation->operand = reader_number(bytes, format_of(unit).offset_size);
        operation->second_operand = reader_leb128(bytes, true);
        break;
    case DW_OP_implicit_value:
    case DW_OP_entry_value:
        operation->block = reader_take(bytes, reader_uleb128(bytes));
        break;
    case DW_OP_const_type:
        operation->operand = reader_uleb128(bytes);
        operation->block = reader_take(bytes, reader_number(bytes, 1));
        break;
    default:
        reader_fail(bytes);
    }
}

bool location_next_operation(struct source_unit *unit, struct reader *expression,
                             struct location_operation *operation)
{
    if (!expression->left)
        return false;
    *operation = (struct location_operation){standard_atom(reader_number(expression, 1))};
    read_operands(unit, expression, operation);
    return !expression->failed;
}
