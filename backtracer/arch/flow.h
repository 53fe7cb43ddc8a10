/*
 * What one instruction does with general registers and memory, in terms that fit any CPU. That is
 * what it takes to follow a pointer from a variable to the access that faulted.
 *
 * Nothing may be left out: a general register that changes is the target of a move or is
 * `clobbered`, and memory that changes has a store. Flags and vector registers are not told.
 */
#pragma once

#include <stddef.h>

#include "backtracer/arch/registers.h"

/* Registers go by their DWARF numbers. */
enum {
    FLOW_NO_REGISTER = -1,
    FLOW_TEMPORARY = 32, /* holds a value from one move of an instruction to a later one */
    FLOW_REGISTERS,
    FLOW_MOVES_MAX = 4,
    FLOW_ARGUMENTS = 6,
};

/* base + index * scale + offset. What is relative to the pc comes as an offset alone. */
struct flow_sum {
    int base, index;
    uint64_t scale, offset;
    uint8_t index_size; /* if not 0, only so many bytes of the index count */
    bool is_index_signed;
};

struct flow_move {
    enum flow_move_kind {
        FLOW_SET,   /* `reg` becomes the sum */
        FLOW_LOAD,  /* `reg` becomes what is at the sum. With no register, that is only read */
        FLOW_STORE, /* the reverse. With no register, what is written is not told */
    } kind;
    int reg;
    struct flow_sum sum;
    unsigned size;   /* bytes that are accessed or set; 0 for an access of unknown size */
    bool is_signed;  /* the rest of the register is filled with the sign, and not with zeros */
    bool multiplies; /* a FLOW_SET takes the product of the sum and what `reg` held */
};

/* Of what a clobbered register held, only `(reg >> shift) & kept` is left in its low half. */
struct flow_mask {
    int reg;
    unsigned shift;
    uint32_t kept; /* 0 if the instruction is no such thing */
};

enum flow_control {
    FLOW_UNKNOWN, /* no instruction, or one that may do anything */
    FLOW_NEXT,
    FLOW_CALL,
    FLOW_JUMP,
    FLOW_BRANCH, /* to the target, or on */
    FLOW_END,    /* a return or a trap */
};

struct flow {
    size_t size; /* 0 if even that is not known */
    enum flow_control control;
    uint64_t target; /* 0 if it is computed */

    /* They happen in this order, and each sees what those before it did. */
    struct flow_move moves[FLOW_MOVES_MAX];
    size_t move_count;

    /* After the moves, these hold a computed target and a divisor. Or FLOW_NO_REGISTER. */
    int target_register, divisor;

    /* REGISTER_BITs that then change in other ways. What a callee does is not among them. */
    uint64_t clobbered;

    uint32_t bits; /* the only ones in memory that it tests or changes, or 0 if it does not say */
    struct flow_mask mask;
};

/* Of the instruction that begins `code`, which is at `address`. Any bytes are safe to decode. */
struct flow flow_decode(const uint8_t *code, size_t size, uint64_t address);

/* The registers that a function takes its first integer arguments in. */
extern const int flow_arguments[FLOW_ARGUMENTS];
