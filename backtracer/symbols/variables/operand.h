/*
 * A number on the stack of a DWARF expression, and its arithmetic. It has the generic type, which
 * is a word, or one of the program's base types.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

__extension__ typedef unsigned __int128 operand_bits;

enum operand_kind {
    OPERAND_GENERIC,
    OPERAND_SIGNED,
    OPERAND_UNSIGNED,
    OPERAND_FLOAT,
};

struct operand_type {
    enum operand_kind kind;
    unsigned size; /* from 1 to 16 bytes */
};

struct operand {
    operand_bits bits; /* zero past its size */
    struct operand_type type;
};

#define OPERAND_WORD ((struct operand_type){OPERAND_GENERIC, sizeof(uint64_t)})

/* Cuts `bits` to the type's size. */
struct operand operand_of(operand_bits bits, struct operand_type type);

/*
 * Each replaces its first operand by the result. False where there is none: for a division by zero,
 * types that do not go together, a float that does not fit, or one wider than a double.
 */
bool operand_convert(struct operand *operand, struct operand_type type);
bool operand_apply_unary(struct operand *operand, unsigned atom);
bool operand_apply_binary(struct operand *left, unsigned atom, struct operand right);
