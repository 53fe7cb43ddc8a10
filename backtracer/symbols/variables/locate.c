#include "backtracer/symbols/variables/locate.h"

#include <dwarf.h>

#include "backtracer/symbols/variables/types.h"

enum {
    ASSEMBLED_MAX = 4096, /* bytes; the rest of a larger value is not known */
    POINTERS_MAX = 16,
    REFERENTS_DEEP_MAX = 4,
};

/* A value that is being put together. */
struct assembly {
    uint8_t *bytes, *known;
    size_t size;
    struct implicit_pointer *pointers;
    size_t pointer_count;
    struct arena *arena;
};

static struct assembly assembly_of(uint64_t size, struct arena *arena)
{
    size = MIN(size, ASSEMBLED_MAX);
    return (struct assembly){arena_alloc(arena, size), arena_alloc(arena, size), size,
                             .arena = arena};
}

static void finish(const struct assembly *assembly, struct value *value)
{
    *value = (struct value){.bytes = assembly->bytes,
                            .known = assembly->known,
                            .size = assembly->size,
                            .pointers = assembly->pointers,
                            .pointer_count = assembly->pointer_count};
}

/* As many of `count` bits as both sides have. */
static void copy_bits(struct assembly *assembly, uint64_t to, struct reader source, uint64_t from,
                      uint64_t count)
{
    for (; count && to / 8 < assembly->size && from / 8 < source.left; count--, to++, from++) {
        assembly->bytes[to / 8] |= (source.at[from / 8] >> from % 8 & 1) << to % 8;
        assembly->known[to / 8] |= 1 << to % 8;
    }
}

static enum outcome add_pointer(struct evaluation evaluation, struct assembly *assembly,
                                uint64_t position, const struct place *place)
{
    struct implicit_pointer pointer = {position / 8, .offset = (uint64_t)place->number.bits};
    struct dwarf_entry referent;
    if (++evaluation.depth > REFERENTS_DEEP_MAX || assembly->pointer_count == POINTERS_MAX ||
        !dwarf_entry_in_file(&evaluation.frame->unit->tree.root, place->referent, &referent))
        return OUTCOME_GONE;
    enum outcome outcome =
        locate_variable(evaluation, referent, assembly->arena, &pointer.referent);
    if (outcome != OUTCOME_FOUND)
        return outcome;
    if (!assembly->pointers)
        assembly->pointers = arena_alloc(assembly->arena, POINTERS_MAX * sizeof pointer);
    assembly->pointers[assembly->pointer_count++] = pointer;
    return OUTCOME_FOUND;
}

static enum outcome add_piece(struct evaluation evaluation, struct assembly *assembly,
                              uint64_t position, const struct place *place)
{
    uint64_t count = MIN(place->bit_size ? place->bit_size : UINT64_MAX, assembly->size * 8);
    uint64_t from = place->bit_offset;
    struct reader source = place->bytes;
    uint8_t fetched[ASSEMBLED_MAX + 1];
    if (place->kind == PLACE_POINTER)
        return add_pointer(evaluation, assembly, position, place);
    if (place->kind == PLACE_NUMBER)
        source = reader_over(&place->number.bits, place->number.type.size);
    if (place->kind == PLACE_MEMORY) {
        source = reader_over(fetched, howmany(from % 8 + count, 8));
        if (!page_cache_read(evaluation.memory, (uint64_t)place->number.bits + from / 8, fetched,
                             source.left))
            return OUTCOME_UNREADABLE;
        from %= 8;
    }
    copy_bits(assembly, position, source, from, count);
    return OUTCOME_FOUND;
}

enum outcome locate_by_expression(struct evaluation evaluation, struct reader expression,
                                  uint64_t size, struct arena *arena, struct value *value)
{
    struct place place;
    enum outcome outcome = evaluate_place(evaluation, &expression, &place);
    if (!place.bit_size && (outcome != OUTCOME_FOUND || place.kind == PLACE_MEMORY)) {
        *value = (struct value){.address = (uint64_t)place.number.bits, .is_in_memory = true};
        return outcome;
    }
    /* What an implicit pointer points to may be a string with no type. */
    if (!size)
        size = place.kind == PLACE_BYTES ? place.bytes.left : place.number.type.size;
    struct assembly assembly = assembly_of(size, arena);
    enum outcome best = OUTCOME_GONE;
    for (uint64_t position = 0;;) {
        if (outcome == OUTCOME_FOUND)
            outcome = add_piece(evaluation, &assembly, position, &place);
        if (best != OUTCOME_FOUND && outcome != OUTCOME_GONE)
            best = outcome;
        if (!place.bit_size || !expression.left || place.bit_size >= assembly.size * 8 - position)
            break;
        position += place.bit_size;
        outcome = evaluate_place(evaluation, &expression, &place);
        if (!place.bit_size)
            outcome = OUTCOME_UNREADABLE;
    }
    finish(&assembly, value);
    return best;
}

static enum outcome locate_constant(struct dwarf_entry *entry, uint64_t size, struct arena *arena,
                                    struct value *value)
{
    Dwarf_Attribute constant;
    Dwarf_Block block;
    Dwarf_Word word;
    const char *string;
    operand_bits number = 0;
    struct reader source = reader_over(&number, sizeof number);
    dwarf_attr(&entry->die, DW_AT_const_value, &constant);
    if (dwarf_formblock(&constant, &block) == 0) {
        source = reader_over(block.data, block.length);
    } else if (dwarf_formudata(&constant, &word) == 0) {
        bool is_signed = constant.form == DW_FORM_sdata || constant.form == DW_FORM_implicit_const;
        number = is_signed ? (operand_bits)(int64_t)word : word;
    } else if ((string = dwarf_entry_string(entry, DW_AT_const_value))) {
        source = reader_over(string, strlen(string) + 1);
    } else {
        return OUTCOME_UNREADABLE;
    }
    struct assembly assembly = assembly_of(size ? size : source.left, arena);
    copy_bits(&assembly, 0, source, 0, UINT64_MAX);
    finish(&assembly, value);
    return OUTCOME_FOUND;
}

/* An abstract instance can place only what is static, and it may lie in another unit. */
static enum outcome locate_inherited(struct evaluation evaluation, struct dwarf_entry *origin,
                                     uint64_t size, struct arena *arena, struct value *value)
{
    struct source_unit unit = *evaluation.frame->unit;
    if (dwarf_dieoffset(&origin->die) - dwarf_cuoffset(&origin->die) !=
            dwarf_dieoffset(&unit.tree.root.die) - dwarf_cuoffset(&unit.tree.root.die) ||
        origin->file != unit.tree.root.file) {
        unit = (struct source_unit){.root.file = origin->file};
        if (!dwarf_diecu(&origin->die, &unit.root.die, NULL, NULL))
            return OUTCOME_UNREADABLE;
        unit.tree.root = unit.root;
    }
    struct location_list list = location_list_of(&unit, origin, DW_AT_location);
    if (list.format != LOCATIONS_LONE)
        return OUTCOME_GONE;
    evaluation.frame =
        &(struct evaluation_frame){.thread_block = evaluation.frame->thread_block,
                                   .thread_segment = evaluation.frame->thread_segment,
                                   .bias = evaluation.frame->bias,
                                   .unit = &unit};
    return locate_by_expression(evaluation, list.lone, size, arena, value);
}

static bool has_cfa_as_base(const struct evaluation_frame *frame)
{
    struct reader base;
    return location_at(frame->unit, &frame->scope->entry, DW_AT_frame_base, frame->pc, &base) &&
           *base.at == DW_OP_call_frame_cfa;
}

/*
 * A location that is given for a whole function holds only once the prologue has run. What the
 * caller has put on the stack is there from the start.
 */
static bool is_yet_to_be_stored(const struct evaluation_frame *frame, struct dwarf_entry *variable,
                                const struct value *value)
{
    struct location_list list = location_list_of(frame->unit, variable, DW_AT_location);
    struct location_operation first;
    if (list.format != LOCATIONS_LONE || !location_next_operation(frame->unit, &list.lone, &first))
        return false;
    bool is_direct = !list.lone.left && value->is_in_memory;
    bool is_by_cfa = frame->cfa && frame->scope && has_cfa_as_base(frame);
    bool is_on_stack =
        first.atom == DW_OP_fbreg || (first.atom >= DW_OP_breg0 && first.atom <= DW_OP_breg31);
    return is_on_stack && !(is_direct && is_by_cfa && value->address >= frame->cfa);
}

/*
 * LLVM moves an argument from a register to its entry value only after the call that overwrites the
 * register. It does so only if the argument has not changed, so that holds during the call too.
 */
static bool reverts_to_entry_value(const struct evaluation_frame *frame,
                                   struct dwarf_entry *variable, struct reader *expression)
{
    uint64_t number;
    struct location_operation first;
    if (!frame->is_in_call || !evaluate_register_name(frame->unit, *expression, &number) ||
        !location_at(frame->unit, variable, DW_AT_location, frame->pc + 1, expression))
        return false;
    struct reader rest = *expression;
    return location_next_operation(frame->unit, &rest, &first) && first.atom == DW_OP_entry_value &&
           rest.left == 1 && *rest.at == DW_OP_stack_value;
}

static enum outcome locate_own(struct evaluation evaluation, struct dwarf_entry *variable,
                               uint64_t size, struct arena *arena, struct value *value)
{
    const struct evaluation_frame *frame = evaluation.frame;
    struct reader expression;
    if (!location_at(frame->unit, variable, DW_AT_location, frame->pc, &expression)) {
        /* As from an older cache entry, which has no location lists. */
        bool is_lost =
            location_list_of(frame->unit, variable, DW_AT_location).format == LOCATIONS_NONE;
        return is_lost ? OUTCOME_UNREADABLE : OUTCOME_GONE;
    }
    enum outcome outcome = locate_by_expression(evaluation, expression, size, arena, value);
    if (outcome == OUTCOME_GONE && reverts_to_entry_value(frame, variable, &expression))
        return locate_by_expression(evaluation, expression, size, arena, value);
    bool is_early = outcome == OUTCOME_FOUND && frame->is_in_prologue &&
                    is_yet_to_be_stored(frame, variable, value);
    return is_early ? OUTCOME_UNREADABLE : outcome;
}

enum outcome locate_variable(struct evaluation evaluation, struct dwarf_entry variable,
                             struct arena *arena, struct value *value)
{
    struct dwarf_entry type = {0}, constant = variable, origin = variable;
    uint64_t size = type_of(variable, &type) ? type_size(type) : 0;
    enum outcome outcome = OUTCOME_GONE;
    if (dwarf_hasattr(&variable.die, DW_AT_location))
        outcome = locate_own(evaluation, &variable, size, arena, value);
    else if (dwarf_entry_inherit(&constant, DW_AT_const_value))
        outcome = locate_constant(&constant, size, arena, value);
    else if (dwarf_entry_inherit(&origin, DW_AT_location))
        outcome = locate_inherited(evaluation, &origin, size, arena, value);
    value->type = type;
    return outcome;
}

static bool read_bound(struct evaluation evaluation, struct dwarf_entry *subrange,
                       unsigned attribute, uint64_t *bound)
{
    struct dwarf_entry variable;
    struct operand number = {0};
    *bound = dwarf_entry_number(subrange, attribute, UINT64_MAX);
    if (*bound != UINT64_MAX)
        return true;
    if (!dwarf_entry_follow(subrange, attribute, &variable)) {
        bool is_found =
            evaluate_attribute(evaluation, subrange, attribute, &number) == OUTCOME_FOUND;
        *bound = (uint64_t)number.bits;
        return is_found;
    }
    CLEANUP(arena_deinit) struct arena arena = {0};
    struct value value;
    *bound = 0;
    if (locate_variable(evaluation, variable, &arena, &value) != OUTCOME_FOUND || !value.type.file)
        return false;
    uint64_t size = type_size(value.type);
    return size && size <= sizeof *bound &&
           value_read(&value, &(struct value_context){evaluation.memory}, 0, bound, size);
}

bool locate_element_count(struct evaluation evaluation, struct dwarf_entry *subrange,
                          uint64_t *count)
{
    if (dwarf_hasattr(&subrange->die, DW_AT_count))
        return read_bound(evaluation, subrange, DW_AT_count, count);
    bool is_found = read_bound(evaluation, subrange, DW_AT_upper_bound, count);
    *count += 1 - dwarf_entry_number(subrange, DW_AT_lower_bound, 0);
    return is_found;
}
