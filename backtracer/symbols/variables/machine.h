/* The evaluator's stack machine. A failure is remembered, so no operation need check for one. */
#pragma once

#include "backtracer/symbols/variables/evaluator.h"

enum {
    MACHINE_STACK_MAX = 64
};

/* After the first failure, `outcome` stays and all else is meaningless. */
struct machine {
    struct evaluation evaluation;
    struct operand stack[MACHINE_STACK_MAX];
    size_t count;
    enum outcome outcome;
};

static inline void machine_fail(struct machine *machine, enum outcome outcome)
{
    if (machine->outcome == OUTCOME_FOUND)
        machine->outcome = outcome;
}

static inline void machine_require(struct machine *machine, bool holds)
{
    if (!holds)
        machine_fail(machine, OUTCOME_UNREADABLE);
}

static inline void machine_push(struct machine *machine, struct operand operand)
{
    machine_require(machine, machine->count < MACHINE_STACK_MAX);
    if (machine->count < MACHINE_STACK_MAX)
        machine->stack[machine->count++] = operand;
}

static inline void machine_push_word(struct machine *machine, uint64_t word)
{
    machine_push(machine, operand_of(word, OPERAND_WORD));
}

static inline struct operand machine_peek(struct machine *machine, uint64_t depth)
{
    machine_require(machine, depth < machine->count);
    return depth < machine->count ? machine->stack[machine->count - 1 - depth]
                                  : operand_of(0, OPERAND_WORD);
}

static inline struct operand machine_pop(struct machine *machine)
{
    struct operand top = machine_peek(machine, 0);
    machine->count -= machine->count > 0;
    return top;
}

struct operand machine_read_register(struct machine *machine, uint64_t number);

/* A base type, by its offset in the unit. 0 is the generic one. */
struct operand_type machine_read_type(struct machine *machine, uint64_t offset);

/* Runs an operation that asks the frame, its unit or memory. False for any other. */
bool machine_load(struct machine *machine, const struct location_operation *operation);
