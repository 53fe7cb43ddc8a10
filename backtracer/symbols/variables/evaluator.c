#include "backtracer/symbols/variables/evaluator.h"

#include <dwarf.h>

#include "backtracer/arch/arch.h"

enum {
    STACK_MAX = 64,
    DEPTH_MAX = 32,
};

/* After the first failure, `outcome` stays and all else is meaningless. */
struct machine {
    struct evaluation evaluation;
    struct operand stack[STACK_MAX];
    size_t count;
    enum outcome outcome;
};

static void fail(struct machine *machine, enum outcome outcome)
{
    if (machine->outcome == OUTCOME_FOUND)
        machine->outcome = outcome;
}

static void require(struct machine *machine, bool holds)
{
    if (!holds)
        fail(machine, OUTCOME_UNREADABLE);
}

static void push(struct machine *machine, struct operand operand)
{
    require(machine, machine->count < STACK_MAX);
    if (machine->count < STACK_MAX)
        machine->stack[machine->count++] = operand;
}

static void push_word(struct machine *machine, uint64_t word)
{
    push(machine, operand_of(word, OPERAND_WORD));
}

static struct operand peek(struct machine *machine, uint64_t depth)
{
    require(machine, depth < machine->count);
    return depth < machine->count ? machine->stack[machine->count - 1 - depth]
                                  : operand_of(0, OPERAND_WORD);
}

static struct operand pop(struct machine *machine)
{
    struct operand top = peek(machine, 0);
    machine->count -= machine->count > 0;
    return top;
}

static struct operand read_register(struct machine *machine, uint64_t number)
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
    /* LLVM leaves a variable in an argument's register until the call is over. */
    struct operand argument;
    bool is_gone = frame->is_in_call && !is_kept;
    if (is_gone && machine->evaluation.depth == 1 && frame->find_passed &&
        frame->find_passed(machine->evaluation, (struct passed){number, .is_outgoing = true},
                           &argument))
        return argument;
    fail(machine, is_gone ? OUTCOME_GONE : OUTCOME_UNREADABLE);
    return vector;
}

static struct operand_type read_type(struct machine *machine, uint64_t offset)
{
    struct dwarf_entry type;
    if (!offset)
        return OPERAND_WORD;
    bool is_found = dwarf_entry_in_unit(&machine->evaluation.frame->unit->tree.root, offset, &type);
    uint64_t size = is_found ? dwarf_entry_number(&type, DW_AT_byte_size, 0) : 0;
    if (!size || size > sizeof(operand_bits)) {
        fail(machine, OUTCOME_UNREADABLE);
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
        fail(machine, OUTCOME_UNREADABLE);
        return OPERAND_WORD;
    default:
        return (struct operand_type){OPERAND_UNSIGNED, size};
    }
}

static void push_from_memory(struct machine *machine, uint64_t size, struct operand_type type)
{
    uint64_t address = (uint64_t)pop(machine).bits;
    operand_bits bits = 0;
    require(machine, machine->outcome == OUTCOME_FOUND && size <= type.size &&
                         page_cache_read(machine->evaluation.memory, address, &bits, size));
    push(machine, operand_of(bits, type));
}

static void push_as(struct machine *machine, struct operand operand, struct operand_type type)
{
    require(machine, type.size <= operand.type.size);
    push(machine, operand_of(operand.bits, type));
}

static void push_passed(struct machine *machine, struct passed passed, struct operand_type type)
{
    struct evaluation_frame *frame = machine->evaluation.frame;
    struct operand value = operand_of(0, OPERAND_WORD);
    if (!frame->find_passed || !frame->find_passed(machine->evaluation, passed, &value))
        fail(machine, OUTCOME_GONE);
    /* A word holds what is narrower, but a float is not widened by its bits. */
    if (type.kind != OPERAND_GENERIC && type.size > value.type.size)
        fail(machine, OUTCOME_GONE);
    push(machine, operand_of(value.bits, type));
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
                    read_type(machine, inner.second_operand));
    else
        fail(machine, OUTCOME_GONE);
}

static void push_from_frame_base(struct machine *machine, uint64_t offset)
{
    const struct evaluation_frame *frame = machine->evaluation.frame;
    struct scope *function = scope_outermost(frame->scope);
    struct operand base = {0};
    require(machine, function && evaluate_attribute(machine->evaluation, &function->entry,
                                                    DW_AT_frame_base, &base) == OUTCOME_FOUND);
    /* Before a function has set its frame pointer, and once it has restored it, it is a caller's.
     */
    require(machine, !frame->cfa || base.bits <= frame->cfa);
    push_word(machine, (uint64_t)base.bits + offset);
}

/* The operations that ask the frame or its unit. False for any other. */
static bool load(struct machine *machine, const struct location_operation *operation)
{
    struct evaluation_frame *frame = machine->evaluation.frame;
    uint64_t first = operation->operand, second = operation->second_operand;
    struct dwarf_entry parameter;
    switch (operation->atom) {
    case DW_OP_addr:
        /* Linkers move what they drop to either end. */
        if (first <= 1 || first >= UINT64_MAX - 1)
            fail(machine, OUTCOME_GONE);
        push_word(machine, first + frame->bias);
        return true;
    case DW_OP_breg0 ... DW_OP_breg31:
        push_word(machine,
                  (uint64_t)read_register(machine, operation->atom - DW_OP_breg0).bits + first);
        return true;
    case DW_OP_bregx:
        push_word(machine, (uint64_t)read_register(machine, first).bits + second);
        return true;
    case DW_OP_regval_type:
        push_as(machine, read_register(machine, first), read_type(machine, second));
        return true;
    case DW_OP_fbreg:
        push_from_frame_base(machine, first);
        return true;
    case DW_OP_call_frame_cfa:
        require(machine, frame->cfa);
        push_word(machine, frame->cfa);
        return true;
    case DW_OP_form_tls_address:
        require(machine, frame->thread_block);
        push_word(machine, frame->thread_block + (uint64_t)pop(machine).bits);
        return true;
    case DW_OP_deref:
    case DW_OP_deref_size:
        push_from_memory(machine, operation->atom == DW_OP_deref ? sizeof(uint64_t) : first,
                         OPERAND_WORD);
        return true;
    case DW_OP_deref_type:
        push_from_memory(machine, first, read_type(machine, second));
        return true;
    case DW_OP_entry_value:
        push_entry_value(machine, operation->block);
        return true;
    case DW_OP_GNU_parameter_ref:
        if (dwarf_entry_in_unit(&frame->unit->tree.root, first, &parameter))
            push_passed(machine, (struct passed){.parameter = &parameter}, OPERAND_WORD);
        else
            fail(machine, OUTCOME_UNREADABLE);
        return true;
    default:
        return false;
    }
}

static void rotate(struct machine *machine, size_t count)
{
    struct operand top = peek(machine, 0);
    require(machine, count <= machine->count);
    if (count > machine->count)
        return;
    struct operand *bottom = &machine->stack[machine->count - count];
    memmove(bottom + 1, bottom, (count - 1) * sizeof *bottom);
    *bottom = top;
}

static void push_typed_constant(struct machine *machine, const struct location_operation *operation)
{
    struct operand constant = {.type = read_type(machine, operation->operand)};
    require(machine, operation->block.left == constant.type.size);
    if (operation->block.left == constant.type.size)
        memcpy(&constant.bits, operation->block.at, constant.type.size);
    push(machine, constant);
}

/* The operations that replace the top of the stack. */
static void compute(struct machine *machine, const struct location_operation *operation)
{
    struct operand top = pop(machine), right = top;
    switch (operation->atom) {
    case DW_OP_abs:
    case DW_OP_neg:
    case DW_OP_not:
        require(machine, operand_apply_unary(&top, operation->atom));
        break;
    case DW_OP_plus_uconst:
        right = operand_of(operation->operand, OPERAND_WORD);
        require(machine, operand_apply_binary(&top, DW_OP_plus, right));
        break;
    case DW_OP_convert:
        require(machine, operand_convert(&top, read_type(machine, operation->operand)));
        break;
    case DW_OP_reinterpret:
        top = operand_of(top.bits, read_type(machine, operation->operand));
        break;
    default:
        top = pop(machine);
        require(machine, operand_apply_binary(&top, operation->atom, right));
    }
    push(machine, top);
}

static void execute(struct machine *machine, const struct location_operation *operation)
{
    switch (operation->atom) {
    case DW_OP_lit0 ... DW_OP_lit31:
        push_word(machine, operation->atom - DW_OP_lit0);
        break;
    case DW_OP_const1u ... DW_OP_consts:
        push_word(machine, operation->operand);
        break;
    case DW_OP_const_type:
        push_typed_constant(machine, operation);
        break;
    case DW_OP_dup:
    case DW_OP_pick:
    case DW_OP_over:
        push(machine, peek(machine, operation->atom == DW_OP_over ? 1 : operation->operand));
        break;
    case DW_OP_drop:
        pop(machine);
        break;
    case DW_OP_swap:
    case DW_OP_rot:
        rotate(machine, operation->atom == DW_OP_swap ? 2 : 3);
        break;
    case DW_OP_nop:
    case DW_OP_GNU_uninit:
        break;
    default:
        if (!load(machine, operation))
            compute(machine, operation);
    }
}

/* The operations that say what kind of place it is. False for any other. */
static bool conclude(struct machine *machine, const struct location_operation *operation,
                     struct place *place)
{
    switch (operation->atom) {
    case DW_OP_reg0 ... DW_OP_reg31:
        *place = (struct place){PLACE_NUMBER, read_register(machine, operation->atom - DW_OP_reg0)};
        return true;
    case DW_OP_regx:
        *place = (struct place){PLACE_NUMBER, read_register(machine, operation->operand)};
        return true;
    case DW_OP_stack_value:
        *place = (struct place){PLACE_NUMBER, pop(machine)};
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
    require(machine, *left);
    return *left && (*left)--;
}

enum outcome evaluate_place(struct evaluation evaluation, struct reader *expression,
                            struct place *place)
{
    struct machine machine = {evaluation};
    struct reader whole = *expression;
    struct location_operation operation = {0};
    bool is_concluded = false, is_empty = true, is_piece = false;
    require(&machine, ++machine.evaluation.depth <= DEPTH_MAX);
    *place = (struct place){0};
    /* After a failure it reads on, since the pieces that follow may be sound. */
    while (take_step(&machine) &&
           location_next_operation(evaluation.frame->unit, expression, &operation)) {
        if ((is_piece = operation.atom == DW_OP_piece || operation.atom == DW_OP_bit_piece))
            break;
        is_empty = false;
        require(&machine, !is_concluded || operation.atom == DW_OP_GNU_uninit);
        if (machine.outcome != OUTCOME_FOUND)
            continue;
        if (operation.atom != DW_OP_skip && operation.atom != DW_OP_bra) {
            if (conclude(&machine, &operation, place))
                is_concluded = true;
            else
                execute(&machine, &operation);
        } else if (operation.atom == DW_OP_skip || pop(&machine).bits) {
            jump(whole, expression, operation.operand);
        }
    }
    require(&machine, !expression->failed);
    if (is_empty)
        fail(&machine, OUTCOME_GONE);
    if (!is_concluded)
        *place = (struct place){PLACE_MEMORY, pop(&machine)};
    if (is_piece) {
        place->bit_size = operation.operand * (operation.atom == DW_OP_piece ? 8 : 1);
        place->bit_offset = operation.second_operand;
        require(&machine, place->bit_size);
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
