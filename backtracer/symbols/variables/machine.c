#include "backtracer/symbols/variables/machine.h"

#include <dwarf.h>

#include "backtracer/arch/arch.h"

struct operand machine_read_register(struct machine *machine, uint64_t number)
{
    struct evaluation_frame *frame = machine->evaluation.frame;
    /* Those past the pc are numbered by us, and not by DWARF. */
    bool is_general = number <= (uint64_t)arch.pc;
    if (is_general && registers_has(&frame->registers, number))
        return operand_of(frame->registers.values[number], OPERAND_WORD);
    struct operand vector = {.type = {OPERAND_UNSIGNED, VECTOR_SIZE}};
    const uint8_t *bytes = frame->vectors ? vectors_find(frame->vectors, number) : NULL;
    bool is_kept =
        is_general ? arch.preserved & REGISTER_BIT(number) : vectors_is_preserved(number);
    if (bytes) {
        memcpy(&vector.bits, bytes, VECTOR_SIZE);
        return vector;
    }
    uint64_t saved;
    if (is_kept && !is_general && frame->find_saved &&
        frame->find_saved(machine->evaluation, number, &saved))
        return operand_of(saved, OPERAND_WORD);
    /* LLVM leaves a variable in an argument's register until the call is over. */
    struct operand argument;
    bool is_gone = frame->is_in_call && !is_kept;
    if (is_gone && machine->evaluation.depth == 1 && frame->find_passed &&
        frame->find_passed(machine->evaluation, (struct passed){number, .is_outgoing = true},
                           &argument))
        return argument;
    machine_fail(machine, is_gone ? OUTCOME_GONE : OUTCOME_UNREADABLE);
    return vector;
}

struct operand_type machine_read_type(struct machine *machine, uint64_t offset)
{
    struct dwarf_entry type;
    if (!offset)
        return OPERAND_WORD;
    bool is_found = dwarf_entry_in_unit(&machine->evaluation.frame->unit->tree.root, offset, &type);
    uint64_t size = is_found ? dwarf_entry_number(&type, DW_AT_byte_size, 0) : 0;
    if (!size || size > sizeof(operand_bits)) {
        machine_fail(machine, OUTCOME_UNREADABLE);
        return OPERAND_WORD;
    }
    switch (dwarf_entry_number(&type, DW_AT_encoding, 0)) {
    case DW_ATE_float:
        return (struct operand_type){OPERAND_FLOAT, size};
    case DW_ATE_signed:
    case DW_ATE_signed_char:
        return (struct operand_type){OPERAND_SIGNED, size};
    case DW_ATE_complex_float:
    case DW_ATE_decimal_float:
        machine_fail(machine, OUTCOME_UNREADABLE);
        return OPERAND_WORD;
    default:
        return (struct operand_type){OPERAND_UNSIGNED, size};
    }
}

static void push_from_memory(struct machine *machine, uint64_t size, struct operand_type type)
{
    uint64_t address = (uint64_t)machine_pop(machine).bits;
    operand_bits bits = 0;
    machine_require(machine, machine->outcome == OUTCOME_FOUND && size <= type.size &&
                                 page_cache_read(machine->evaluation.memory, address, &bits, size));
    machine_push(machine, operand_of(bits, type));
}

static void push_as(struct machine *machine, struct operand operand, struct operand_type type)
{
    machine_require(machine, type.size <= operand.type.size);
    machine_push(machine, operand_of(operand.bits, type));
}

static void push_passed(struct machine *machine, struct passed passed, struct operand_type type)
{
    struct evaluation_frame *frame = machine->evaluation.frame;
    struct operand value = operand_of(0, OPERAND_WORD);
    if (!frame->find_passed || !frame->find_passed(machine->evaluation, passed, &value))
        machine_fail(machine, OUTCOME_GONE);
    /* A word holds what is narrower, but a float is not widened by its bits. */
    if (type.kind != OPERAND_GENERIC && type.size > value.type.size)
        machine_fail(machine, OUTCOME_GONE);
    machine_push(machine, operand_of(value.bits, type));
}

static void push_entry_value(struct machine *machine, struct reader block)
{
    struct source_unit *unit = machine->evaluation.frame->unit;
    struct location_operation inner;
    uint64_t number;
    if (evaluate_register_name(unit, block, &number))
        push_passed(machine, (struct passed){number}, OPERAND_WORD);
    else if (location_next_operation(unit, &block, &inner) && inner.atom == DW_OP_regval_type &&
             !block.left)
        push_passed(machine, (struct passed){inner.operand},
                    machine_read_type(machine, inner.second_operand));
    else
        machine_fail(machine, OUTCOME_GONE);
}

static void push_from_frame_base(struct machine *machine, uint64_t offset)
{
    const struct evaluation_frame *frame = machine->evaluation.frame;
    struct scope *function = scope_outermost(frame->scope);
    struct operand base = {0};
    machine_require(machine,
                    function && evaluate_attribute(machine->evaluation, &function->entry,
                                                   DW_AT_frame_base, &base) == OUTCOME_FOUND);
    /* Until a function sets its frame pointer, and once it restores it, that is a caller's. */
    machine_require(machine, !frame->cfa || base.bits <= frame->cfa);
    machine_push_word(machine, (uint64_t)base.bits + offset);
}

/* In a split unit, gcc gives the address of the initial value in place of an offset. */
static void push_thread_local(struct machine *machine, uint64_t number)
{
    const struct evaluation_frame *frame = machine->evaluation.frame;
    struct span segment = frame->thread_segment;
    bool is_split = frame->unit->tree.root.file != frame->unit->root.file;
    bool is_address = is_split && number - segment.address < segment.size;
    bool is_offset = number < segment.size;
    machine_require(machine, frame->thread_block && is_address != is_offset);
    machine_push_word(machine, frame->thread_block + number - (is_address ? segment.address : 0));
}

bool machine_load(struct machine *machine, const struct location_operation *operation)
{
    struct evaluation_frame *frame = machine->evaluation.frame;
    uint64_t first = operation->operand, second = operation->second_operand;
    struct dwarf_entry parameter;
    switch (operation->atom) {
    case DW_OP_addr:
        /* Linkers move what they drop to either end. */
        if (first <= 1 || first >= UINT64_MAX - 1)
            machine_fail(machine, OUTCOME_GONE);
        machine_push_word(machine, first + frame->bias);
        return true;
    case DW_OP_breg0 ... DW_OP_breg31:
        machine_push_word(
            machine,
            (uint64_t)machine_read_register(machine, operation->atom - DW_OP_breg0).bits + first);
        return true;
    case DW_OP_bregx:
        machine_push_word(machine, (uint64_t)machine_read_register(machine, first).bits + second);
        return true;
    case DW_OP_regval_type:
        push_as(machine, machine_read_register(machine, first), machine_read_type(machine, second));
        return true;
    case DW_OP_fbreg:
        push_from_frame_base(machine, first);
        return true;
    case DW_OP_call_frame_cfa:
        machine_require(machine, frame->cfa);
        machine_push_word(machine, frame->cfa);
        return true;
    case DW_OP_form_tls_address:
        push_thread_local(machine, (uint64_t)machine_pop(machine).bits);
        return true;
    case DW_OP_deref:
        push_from_memory(machine, sizeof(uint64_t), OPERAND_WORD);
        return true;
    case DW_OP_deref_size:
        /* For a number spilled from a vector register, LLVM gives the size of the register. */
        push_from_memory(machine, MIN(first, sizeof(uint64_t)), OPERAND_WORD);
        return true;
    case DW_OP_deref_type:
        push_from_memory(machine, first, machine_read_type(machine, second));
        return true;
    case DW_OP_entry_value:
        push_entry_value(machine, operation->block);
        return true;
    case DW_OP_GNU_parameter_ref:
        if (dwarf_entry_in_unit(&frame->unit->tree.root, first, &parameter))
            push_passed(machine, (struct passed){.parameter = &parameter}, OPERAND_WORD);
        else
            machine_fail(machine, OUTCOME_UNREADABLE);
        return true;
    default:
        return false;
    }
}
