#include "backtracer/symbols/variables/operand.h"

#include <dwarf.h>
#include <string.h>

__extension__ typedef __int128 signed_bits;

enum {
    BITS_MAX = 8 * sizeof(operand_bits)
};

struct operand operand_of(operand_bits bits, struct operand_type type)
{
    return (struct operand){bits & ~(operand_bits)0 >> (BITS_MAX - 8 * type.size), type};
}

static operand_bits sign_extended(struct operand operand)
{
    operand_bits sign = (operand_bits)1 << (8 * operand.type.size - 1);
    return (operand.bits ^ sign) - sign;
}

static bool is_negative(struct operand operand)
{
    return operand.type.kind != OPERAND_UNSIGNED && (signed_bits)sign_extended(operand) < 0;
}

static operand_bits magnitude(struct operand operand)
{
    return is_negative(operand) ? -sign_extended(operand) : operand.bits;
}

static bool read_float(struct operand operand, double *number)
{
    float narrow;
    memcpy(&narrow, &operand.bits, sizeof narrow);
    memcpy(number, &operand.bits, sizeof *number);
    if (operand.type.size == sizeof narrow)
        *number = narrow;
    return operand.type.size == sizeof narrow || operand.type.size == sizeof *number;
}

static bool write_float(struct operand *operand, struct operand_type type, double number)
{
    float narrow = (float)number;
    *operand = (struct operand){.type = type};
    if (type.size == sizeof narrow)
        memcpy(&operand->bits, &narrow, sizeof narrow);
    else
        memcpy(&operand->bits, &number, sizeof number);
    return type.size == sizeof narrow || type.size == sizeof number;
}

static bool convert_float(struct operand *operand, struct operand_type type)
{
    double number;
    if (!read_float(*operand, &number))
        return false;
    if (type.kind == OPERAND_FLOAT)
        return write_float(operand, type, number);
    if (!(number >= -0x1p63 && number < 0x1p64))
        return false;
    *operand = operand_of((operand_bits)(signed_bits)number, type);
    return true;
}

bool operand_convert(struct operand *operand, struct operand_type type)
{
    if (operand->type.kind == OPERAND_FLOAT)
        return convert_float(operand, type);
    bool is_signed = operand->type.kind == OPERAND_SIGNED;
    operand_bits bits = is_signed ? sign_extended(*operand) : operand->bits;
    if (type.kind != OPERAND_FLOAT) {
        *operand = operand_of(bits, type);
        return true;
    }
    /* By way of a double, it would be rounded twice. */
    if (type.size == sizeof(float))
        return write_float(operand, type, is_signed ? (float)(signed_bits)bits : (float)bits);
    return write_float(operand, type, is_signed ? (double)(signed_bits)bits : (double)bits);
}

bool operand_apply_unary(struct operand *operand, unsigned atom)
{
    operand_bits bits = operand->bits;
    if (operand->type.kind == OPERAND_FLOAT) {
        operand_bits sign = (operand_bits)1 << (8 * operand->type.size - 1);
        operand->bits = atom == DW_OP_neg ? bits ^ sign : bits & ~sign;
        return atom != DW_OP_not && operand->type.size <= sizeof(double);
    }
    if (atom == DW_OP_abs)
        bits = magnitude(*operand);
    else
        bits = atom == DW_OP_neg ? -bits : ~bits;
    *operand = operand_of(bits, operand->type);
    return true;
}

static bool is_comparison(unsigned atom)
{
    return atom >= DW_OP_eq && atom <= DW_OP_ne;
}

static struct operand compare(unsigned atom, bool is_less, bool is_equal, bool is_greater)
{
    bool holds =
        (is_less && (atom == DW_OP_lt || atom == DW_OP_le)) ||
        (is_greater && (atom == DW_OP_gt || atom == DW_OP_ge)) ||
        (is_equal ? atom == DW_OP_eq || atom == DW_OP_le || atom == DW_OP_ge : atom == DW_OP_ne);
    return operand_of(holds, OPERAND_WORD);
}

static bool apply_to_floats(struct operand *left, unsigned atom, struct operand right)
{
    double a, b;
    if (left->type.kind != right.type.kind || left->type.size != right.type.size ||
        !read_float(*left, &a) || !read_float(right, &b))
        return false;
    switch (atom) {
    case DW_OP_plus:
        return write_float(left, right.type, a + b);
    case DW_OP_minus:
        return write_float(left, right.type, a - b);
    case DW_OP_mul:
        return write_float(left, right.type, a * b);
    case DW_OP_div:
        return b != 0 && write_float(left, right.type, a / b);
    default:
        *left = compare(atom, a < b, a == b, b < a);
        return is_comparison(atom);
    }
}

static operand_bits shift(struct operand operand, unsigned atom, operand_bits count)
{
    operand_bits extended = sign_extended(operand);
    operand_bits fill = atom == DW_OP_shra && (signed_bits)extended < 0 ? ~(operand_bits)0 : 0;
    if (count >= BITS_MAX)
        return fill;
    if (atom == DW_OP_shl)
        return operand.bits << count;
    return fill ? ~(~extended >> count) : operand.bits >> count;
}

static bool combine(struct operand left, unsigned atom, struct operand right, operand_bits *bits)
{
    switch (atom) {
    case DW_OP_and:
        *bits = left.bits & right.bits;
        return true;
    case DW_OP_or:
        *bits = left.bits | right.bits;
        return true;
    case DW_OP_xor:
        *bits = left.bits ^ right.bits;
        return true;
    case DW_OP_plus:
        *bits = left.bits + right.bits;
        return true;
    case DW_OP_minus:
        *bits = left.bits - right.bits;
        return true;
    case DW_OP_mul:
        *bits = left.bits * right.bits;
        return true;
    case DW_OP_div:
        *bits = right.bits ? magnitude(left) / magnitude(right) : 0;
        *bits = is_negative(left) != is_negative(right) ? -*bits : *bits;
        return right.bits;
    case DW_OP_mod:
        /* The generic type counts as signed for all but this. */
        if (left.type.kind == OPERAND_GENERIC)
            left.type.kind = right.type.kind = OPERAND_UNSIGNED;
        *bits = right.bits ? magnitude(left) % magnitude(right) : 0;
        *bits = is_negative(left) ? -*bits : *bits;
        return right.bits;
    default:
        return false;
    }
}

bool operand_apply_binary(struct operand *left, unsigned atom, struct operand right)
{
    if (left->type.kind == OPERAND_FLOAT || right.type.kind == OPERAND_FLOAT)
        return apply_to_floats(left, atom, right);
    if (atom == DW_OP_shl || atom == DW_OP_shr || atom == DW_OP_shra) {
        *left = operand_of(shift(*left, atom, right.bits), left->type);
        return true;
    }
    /* LLVM gives its constants no type. */
    struct operand_type type = left->type.kind == OPERAND_GENERIC ? right.type : left->type;
    if (right.type.kind != OPERAND_GENERIC && right.type.size != type.size)
        return false;
    *left = operand_of(left->bits, type);
    right = operand_of(right.bits, type);
    if (is_comparison(atom)) {
        bool is_less =
            is_negative(*left) == is_negative(right) ? left->bits < right.bits : is_negative(*left);
        *left =
            compare(atom, is_less, left->bits == right.bits, !is_less && left->bits != right.bits);
        return true;
    }
    operand_bits bits = 0;
    bool has_result = combine(*left, atom, right, &bits);
    *left = operand_of(bits, type);
    return has_result;
}
