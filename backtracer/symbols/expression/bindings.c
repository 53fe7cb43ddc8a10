#include "backtracer/symbols/expression/bindings.h"

#include <dwarf.h>

#include "backtracer/arch/arch.h"
#include "backtracer/symbols/variables/location.h"
#include "backtracer/symbols/variables/variables.h"

enum {
    STACK_MAX = 8,
    PIECES_MAX = 16,
};

struct machine {
    const struct binding_site *site;
    int step;
    bool is_frame_base;
    struct sum stack[STACK_MAX];
    size_t depth;
    bool is_value, is_lost;
};

static void push(struct machine *machine, struct sum sum)
{
    machine->is_lost |= machine->depth == STACK_MAX;
    if (!machine->is_lost)
        machine->stack[machine->depth++] = sum;
}

static struct sum pop(struct machine *machine)
{
    return machine->depth && !machine->is_lost ? machine->stack[--machine->depth] : SUM_UNKNOWN;
}

static struct sum register_plus(struct machine *machine, uint64_t reg, uint64_t offset)
{
    if (reg >= FLOW_TEMPORARY || reg == (uint64_t)arch.pc ||
        (arch.pc < FLOW_TEMPORARY && reg > (uint64_t)arch.pc))
        return SUM_UNKNOWN;
    return sum_add(sum_constant(offset), 1,
                   trace_register(machine->site->trace, machine->step, 0, (int)reg));
}

static void run(struct machine *machine, const struct location_operation *operation);

static struct sum frame_base(const struct machine *outer)
{
    const struct binding_site *site = outer->site;
    struct machine machine = {site, outer->step, true};
    struct reader expression;
    if (outer->is_frame_base ||
        !location_at(site->unit, &scope_outermost(site->scope)->entry, DW_AT_frame_base,
                     site->trace->code->steps[outer->step].address, &expression))
        return SUM_UNKNOWN;
    for (struct location_operation next; location_next_operation(site->unit, &expression, &next);)
        run(&machine, &next);
    return expression.failed ? SUM_UNKNOWN : pop(&machine);
}

static struct sum entry_value(const struct machine *machine, struct reader block)
{
    unsigned reg = reader_number(&block, 1) - DW_OP_reg0;
    return block.left || reg >= FLOW_TEMPORARY ? SUM_UNKNOWN
                                               : trace_entry_value(machine->site->trace, (int)reg);
}

static struct sum combine(unsigned atom, struct sum first, struct sum second)
{
    if (atom == DW_OP_plus || atom == DW_OP_minus)
        return sum_add(first, atom == DW_OP_plus ? 1 : -1, second);
    if (!sum_is_constant(&second))
        return SUM_UNKNOWN;
    uint64_t number = (uint64_t)second.offset;
    if (atom == DW_OP_mul)
        return sum_add(sum_constant(0), second.offset, first);
    if (atom == DW_OP_shl && number < 32)
        return sum_add(sum_constant(0), INT64_C(1) << number, first);
    return atom == DW_OP_and && number == UINT32_MAX ? sum_narrow(first, 4, false) : SUM_UNKNOWN;
}

static void run(struct machine *machine, const struct location_operation *operation)
{
    struct trace *trace = machine->site->trace;
    unsigned atom = operation->atom;
    struct sum top;
    switch (atom) {
    case DW_OP_lit0 ... DW_OP_lit31:
        push(machine, sum_constant(atom - DW_OP_lit0));
        break;
    case DW_OP_addr:
    case DW_OP_const1u ... DW_OP_consts:
        push(machine, sum_constant(operation->operand));
        break;
    case DW_OP_reg0 ... DW_OP_reg31:
        push(machine, register_plus(machine, atom - DW_OP_reg0, 0));
        machine->is_value = true;
        break;
    case DW_OP_breg0 ... DW_OP_breg31:
        push(machine, register_plus(machine, atom - DW_OP_breg0, operation->operand));
        break;
    case DW_OP_fbreg:
        push(machine, sum_add(sum_constant(operation->operand), 1, frame_base(machine)));
        break;
    case DW_OP_call_frame_cfa:
        top = sum_constant(arch.is_in_leaf ? 0 : sizeof(uint64_t)); /* what the call has pushed */
        push(machine, sum_add(top, 1, trace_entry_value(trace, arch.sp)));
        break;
    case DW_OP_entry_value:
        push(machine, entry_value(machine, operation->block));
        break;
    case DW_OP_plus_uconst:
        push(machine, sum_add(sum_constant(operation->operand), 1, pop(machine)));
        break;
    case DW_OP_and:
    case DW_OP_minus:
    case DW_OP_mul:
    case DW_OP_plus:
    case DW_OP_shl:
        top = pop(machine);
        push(machine, combine(atom, pop(machine), top));
        break;
    case DW_OP_deref:
        top = pop(machine);
        push(machine, trace_find_load(trace, &top));
        break;
    case DW_OP_stack_value:
        machine->is_value = true;
        break;
    case DW_OP_GNU_uninit:
        break;
    default:
        machine->is_lost = true;
    }
}

/* Takes what the machine has come to, and clears it for the next piece. */
static void bind(struct machine *machine, struct binding binding, struct binding **list)
{
    binding.sum = pop(machine);
    binding.step = machine->step;
    binding.is_address = !machine->is_value;
    binding.next = *list;
    *machine = (struct machine){machine->site, machine->step};
    if (binding.sum.is_unknown)
        return;
    *list = arena_alloc(machine->site->trace->arena, sizeof binding);
    **list = binding;
}

static void evaluate(const struct binding_site *site, int step, struct reader expression,
                     struct binding binding, struct binding **list)
{
    struct machine machine = {site, step};
    size_t pieces = 0;
    for (struct location_operation next;
         pieces < PIECES_MAX && location_next_operation(site->unit, &expression, &next);) {
        if (next.atom == DW_OP_bit_piece)
            return;
        if (next.atom != DW_OP_piece) {
            run(&machine, &next);
            continue;
        }
        binding.size = next.operand;
        bind(&machine, binding, list);
        binding.offset += binding.size;
        pieces++;
    }
    if (!pieces && !expression.failed)
        bind(&machine, binding, list);
}

static void add_variable(const struct binding_site *site, struct binding binding,
                         struct binding **list)
{
    const struct code *code = site->trace->code;
    uint64_t pc = code->steps[site->step].address;
    struct dwarf_entry located = binding.variable;
    if (dwarf_entry_number(&located, DW_AT_const_value, 1) == 0) {
        struct machine machine = {site, site->step, .depth = 1, .is_value = true};
        bind(&machine, binding, list);
    }
    /* A static local has its location in the abstract instance. */
    if (!dwarf_entry_inherit(&located, DW_AT_location))
        return;
    struct location_list ranges = location_list_of(site->unit, &located, DW_AT_location);
    struct location_range latest = {0};
    for (struct location_range range; location_list_next(&ranges, &range);) {
        if (range.start <= pc && pc < range.end) {
            evaluate(site, site->step, range.expression, binding, list);
            return;
        }
        if (range.start < range.end && range.end <= pc && range.end > latest.end)
            latest = range;
    }
    int step = latest.end ? code_step_at(code, latest.end - 1) : NO_STEP;
    struct binding *before = *list;
    if (step != NO_STEP)
        evaluate(site, step, latest.expression, binding, list);
    /* A slot may have been given to another variable since, and a constant proves nothing. */
    if (*list != before && ((*list)->is_address || sum_is_constant(&(*list)->sum)))
        *list = before;
}

struct binding *bindings_find(const struct binding_site *site)
{
    CLEANUP(variable_entries_deinit) struct variable_entries entries = {0};
    variable_entries_add(&entries, site->unit, site->scope->entry,
                         site->trace->code->steps[site->step].address);
    struct binding *list = NULL;
    for (size_t i = 0; i < entries.count; i++)
        add_variable(site, (struct binding){entries.all[i].entry}, &list);
    return list;
}
