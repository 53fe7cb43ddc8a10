#include "backtracer/arch/x86_64/arithmetic_flow.h"

enum {
    /* Operations of the arithmetic group, and of the shifts. */
    ADD = 0,
    OR = 1,
    AND = 4,
    SUB = 5,
    XOR = 6,
    CMP = 7,
    SHL = 4,
    SHR = 5,
};

/* After the register has been clobbered. ah and its like are not the low end of theirs. */
static void mask(struct reading *it, int reg, unsigned shift, uint64_t kept)
{
    uint32_t untouched = it->size < 4 ? UINT32_MAX << 8 * it->size : 0;
    if (reg != NONE && it->flow.clobbered & REGISTER_BIT(reg))
        it->flow.mask = (struct flow_mask){reg, shift, (uint32_t)kept | untouched};
}

/* The opcodes below 0x40: an operation, and one of six ways to give its operands. */
static void read_arithmetic(struct reading *it)
{
    const struct instruction *code = &it->code;
    unsigned operation = code->opcode >> 3, form = code->opcode & 6;
    bool is_sum = operation == ADD || operation == SUB;
    uint64_t sign = operation == SUB ? UINT64_MAX : 1;
    int other = form == 4 ? NONE : fetch(it);
    if (operation == CMP)
        return;
    if (form == 4 && is_sum)
        set(it, RAX, sum_of(RAX, sign * code->immediate));
    else if (form == 4)
        clobber(it, RAX);
    else if (operation == XOR && other == code->reg)
        set(it, other, sum_of(NONE, 0));
    else if (form == 2 && is_sum)
        set(it, code->reg, (struct flow_sum){code->reg, other, sign});
    else if (form == 2)
        clobber(it, code->reg);
    else if (is_sum && it->size > 1)
        update(it, (struct flow_sum){other, code->reg, sign});
    else
        overwrite(it);
    if (form == 4 && operation == AND)
        mask(it, RAX, 0, code->immediate);
}

/* Opcodes 0xf6 and 0xf7: test, not, neg, and the multiplications and divisions of rax. */
static void read_unary(struct reading *it)
{
    unsigned operation = it->code.extension;
    int operand = fetch(it);
    it->flow.bits = operation ? 0 : it->code.immediate;
    if (operation == 2)
        overwrite(it);
    else if (operation == 3)
        update(it, (struct flow_sum){NONE, operand, UINT64_MAX});
    else if (operation >= 4)
        it->flow.clobbered = REGISTER_BIT(RAX) | REGISTER_BIT(RDX);
    if (operation >= 6 && (it->size > 1 || operand < RSI || operand > RSP))
        it->flow.divisor = operand;
}

/* Opcodes 0xfe and 0xff. */
static void read_indirect(struct reading *it)
{
    unsigned operation = it->code.extension;
    if (operation <= 1) {
        update(it, sum_of(fetch(it), operation ? UINT64_MAX : 1));
        return;
    }
    it->size = 8;
    if (operation == INDIRECT_PUSH) {
        push(it, fetch(it));
    } else if (operation == INDIRECT_CALL || operation == INDIRECT_JUMP) {
        it->flow.control = operation == INDIRECT_CALL ? FLOW_CALL : FLOW_JUMP;
        it->flow.target_register = fetch(it);
    } else {
        it->flow.control = FLOW_UNKNOWN;
    }
}

bool arithmetic_flow_read(struct reading *it)
{
    const struct instruction *code = &it->code;
    switch (code->opcode) {
    case 0x00 ... 0x3f:
        read_arithmetic(it);
        break;
    case 0x69: /* imul */
    case 0x6b:
        set(it, code->reg, (struct flow_sum){NONE, fetch(it), code->immediate});
        break;
    case 0x80 ... 0x83:
        if (code->extension == ADD || code->extension == SUB)
            update(it, sum_of(fetch(it), code->extension ? -code->immediate : code->immediate));
        else if (code->extension == CMP)
            fetch(it);
        else
            modify(it);
        if (code->extension == OR || code->extension == XOR || code->extension == AND)
            it->flow.bits = code->extension == AND ? ~code->immediate : code->immediate;
        if (code->extension == AND)
            mask(it, code->direct, 0, code->immediate);
        break;
    case 0xc0 ... 0xc1: /* shifts */
    case 0xd0 ... 0xd3:
        if (code->extension == SHL && code->opcode < 0xd2)
            update(it, (struct flow_sum){NONE, fetch(it),
                                         1UL << (code->opcode < 0xd0 ? code->immediate % 64 : 1)});
        else
            modify(it);
        if (code->extension == SHR && code->opcode < 0xd2)
            mask(it, code->direct, code->opcode < 0xd0 ? code->immediate % 64 : 1, UINT32_MAX);
        break;
    case 0xf6 ... 0xf7:
        read_unary(it);
        break;
    case 0xfe ... 0xff:
        read_indirect(it);
        break;
    default:
        return false;
    }
    return true;
}
