#include "backtracer/symbols/variables/evaluator.h"

#include <dwarf.h>

#include "backtracer/symbols/variables/machine.h"

enum {
    DEPTH_MAX = 32
};

static void rotate(struct machine *machine, size_t count)
{
    struct operand top = machine_peek(machine, 0);
    machine_require(machine, count <= machine->count);
    if (count > machine->count)
        return;
    struct operand *bottom = &machine->stack[machine->count - count];
    memmove(bottom + 1, bottom, (count - 1) * sizeof *bottom);
    *bottom = top;
}

static void push_typed_constant(struct machine *machine, const struct location_operation *operation)
{
    struct operand constant = {.type = machine_read_type(machine, operation->operand)};
    machine_require(machine, operation->block.left == constant.type.size);
    if (operation->block.left == constant.type.size)
        memcpy(&constant.bits, operation->block.at, constant.type.size);
    machine_push(machine, constant);
}

/* The operations that replace the top of the stack. */
static void compute(struct machine *machine, const struct location_operation *operation)
{
    struct operand top = machine_pop(machine), right = top;
    switch (operation->atom) {
    case DW_OP_abs:
    case DW_OP_neg:
    case DW_OP_not:
        machine_require(machine, operand_apply_unary(&top, operation->atom));
        break;
    case DW_OP_plus_uconst:
        right = operand_of(operation->operand, OPERAND_WORD);
        machine_require(machine, operand_apply_binary(&top, DW_OP_plus, right));
        break;
    case DW_OP_convert:
        machine_require(machine,
                        operand_convert(&top, machine_read_type(machine, operation->operand)));
        break;
    case DW_OP_reinterpret:
        top = operand_of(top.bits, machine_read_type(machine, operation->operand));
        break;
    default:
        top = machine_pop(machine);
        machine_require(machine, operand_apply_binary(&top, operation->atom, right));
    }
    machine_push(machine, top);
}

static void execute(struct machine *machine, const struct location_operation *operation)
{
    switch (operation->atom) {
    case DW_OP_lit0 ... DW_OP_lit31:
        machine_push_word(machine, operation->atom - DW_OP_lit0);
        break;
    case DW_OP_const1u ... DW_OP_consts:
        machine_push_word(machine, operation->operand);
        break;
    case DW_OP_const_type:
        push_typed_constant(machine, operation);
        break;
    case DW_OP_dup:
    case DW_OP_pick:
    case DW_OP_over:
        machine_push(machine,
                     machine_peek(machine, operation->atom == DW_OP_over ? 1 : operation->operand));
        break;
    case DW_OP_drop:
        machine_pop(machine);
        break;
    case DW_OP_swap:
    case DW_OP_rot:
        rotate(machine, operation->atom == DW_OP_swap ? 2 : 3);
        break;
    case DW_OP_nop:
    case DW_OP_GNU_uninit:
        break;
    default:
        if (!machine_load(machine, operation))
            compute(machine, operation);
    }
}

/* The operations that say what kind of place it is. False for any other. */
static bool conclude(struct machine *machine, const struct location_operation *operation,
                     struct place *place)
{
    switch (operation->atom) {
    case DW_OP_reg0 ... DW_OP_reg31:
        *place = (struct place){PLACE_NUMBER,
                                machine_read_register(machine, operation->atom - DW_OP_reg0)};
        return true;
    case DW_OP_regx:
        *place = (struct place){PLACE_NUMBER, machine_read_register(machine, operation->operand)};
        return true;
    case DW_OP_stack_value:
        *place = (struct place){PLACE_NUMBER, machine_pop(machine)};
        return true;
    case DW_OP_implicit_value:
        *place = (struct place){PLACE_BYTES, .bytes = operation->block};
        return true;
    case DW_OP_implicit_pointer:
        *place = (struct place){PLACE_POINTER, operand_of(operation->second_operand, OPERAND_WORD),
                                .referent = operation->operand};
        return true;
    default:
        return false;
    }
}

static void jump(struct reader whole, struct reader *rest, uint64_t distance)
{
    uint64_t offset = whole.left - rest->left + distance;
    *rest = whole;
    reader_take(rest, offset);
}

static bool take_step(struct machine *machine)
{
    size_t *left = machine->evaluation.steps_left;
    machine_require(machine, *left);
    return *left && (*left)--;
}

enum outcome evaluate_place(struct evaluation evaluation, struct reader *expression,
                            struct place *place)
{
    struct machine machine = {evaluation};
    struct reader whole = *expression;
    struct location_operation operation = {0};
    bool is_concluded = false, is_empty = true, is_piece = false;
    machine_require(&machine, ++machine.evaluation.depth <= DEPTH_MAX);
    *place = (struct place){0};
    /* After a failure it reads on, since the pieces that follow may be sound. */
    while (take_step(&machine) &&
           location_next_operation(evaluation.frame->unit, expression, &operation)) {
        if ((is_piece = operation.atom == DW_OP_piece || operation.atom == DW_OP_bit_piece))
            break;
        is_empty = false;
        machine_require(&machine, !is_concluded || operation.atom == DW_OP_GNU_uninit);
        if (machine.outcome != OUTCOME_FOUND)
            continue;
        if (operation.atom != DW_OP_skip && operation.atom != DW_OP_bra) {
            if (conclude(&machine, &operation, place))
                is_concluded = true;
            else
                execute(&machine, &operation);
        } else if (operation.atom == DW_OP_skip || machine_pop(&machine).bits) {
            jump(whole, expression, operation.operand);
        }
    }
    machine_require(&machine, !expression->failed);
    if (is_empty)
        machine_fail(&machine, OUTCOME_GONE);
    if (!is_concluded)
        *place = (struct place){PLACE_MEMORY, machine_pop(&machine)};
    if (is_piece) {
        place->bit_size = operation.operand * (operation.atom == DW_OP_piece ? 8 : 1);
        place->bit_offset = operation.second_operand;
        machine_require(&machine, place->bit_size);
    }
    return machine.outcome;
}

enum outcome evaluate_attribute(struct evaluation evaluation, struct dwarf_entry *entry,
                                unsigned attribute, struct operand *number)
{
    struct reader expression;
    struct place place;
    if (!location_at(evaluation.frame->unit, entry, attribute, evaluation.frame->pc, &expression))
        return OUTCOME_GONE;
    enum outcome outcome = evaluate_place(evaluation, &expression, &place);
    *number = place.number;
    bool is_number = (place.kind == PLACE_MEMORY || place.kind == PLACE_NUMBER) && !place.bit_size;
    return outcome == OUTCOME_FOUND && !is_number ? OUTCOME_UNREADABLE : outcome;
}

bool evaluate_register_name(struct source_unit *unit, struct reader expression, uint64_t *number)
{
    struct location_operation only;
    if (!location_next_operation(unit, &expression, &only) || expression.left)
        return false;
    *number = only.atom == DW_OP_regx ? only.operand : only.atom - DW_OP_reg0;
    return only.atom == DW_OP_regx || (only.atom >= DW_OP_reg0 && only.atom <= DW_OP_reg31);
}
