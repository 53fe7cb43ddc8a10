#include "backtracer/arch/flow.h"

#include "backtracer/arch/x86_64/vector_flow.h"

const int flow_arguments[FLOW_ARGUMENTS] = {RDI, RSI, RDX, RCX, R8, R9};

enum {
    NONE = FLOW_NO_REGISTER,
    TEMPORARY = FLOW_TEMPORARY,
    /* Operations of the arithmetic group, and of the shifts. */
    ADD = 0,
    OR = 1,
    AND = 4,
    SUB = 5,
    XOR = 6,
    CMP = 7,
    SHL = 4,
};

struct reading {
    struct instruction code;
    uint64_t end;
    unsigned size; /* of its operands */
    struct flow flow;
};

static struct flow_sum sum_of(int base, uint64_t offset)
{
    return (struct flow_sum){base, NONE, .offset = offset};
}

static void move(struct reading *it, enum flow_move_kind kind, int reg, struct flow_sum sum,
                 unsigned size)
{
    it->flow.moves[it->flow.move_count++] = (struct flow_move){kind, reg, sum, size};
}

static void clobber(struct reading *it, int reg)
{
    static const int second_byte_of[] = {[RSP] = RAX, [RBP] = RCX, [RSI] = RDX, [RDI] = RBX};
    if (it->size == 1 && !(it->code.prefixes & PREFIX_REX) && reg >= RSI && reg <= RSP)
        reg = second_byte_of[reg];
    if (reg != NONE)
        it->flow.clobbered |= REGISTER_BIT(reg);
}

/* A write of less than four bytes keeps the rest of the register. */
static void set(struct reading *it, int reg, struct flow_sum sum)
{
    if (it->size < 4)
        clobber(it, reg);
    else
        move(it, FLOW_SET, reg, sum, it->size);
}

static struct flow_sum address_of(const struct reading *it)
{
    const struct memory_operand *operand = &it->code.memory;
    if (operand->base == RIP)
        return sum_of(NONE, it->end + operand->displacement);
    return (struct flow_sum){operand->base, operand->index, operand->scale, operand->displacement};
}

/* Of ModRM's operand, if that is in memory. */
static void touch(struct reading *it, enum flow_move_kind kind, int reg, unsigned size)
{
    if (it->code.in_memory)
        move(it, kind, reg, address_of(it), size);
}

/* Returns a register that holds ModRM's operand. */
static int fetch(struct reading *it)
{
    touch(it, FLOW_LOAD, TEMPORARY, it->size);
    return it->code.in_memory ? TEMPORARY : it->code.direct;
}

static void overwrite(struct reading *it)
{
    touch(it, FLOW_STORE, NONE, it->size);
    clobber(it, it->code.direct);
}

static void modify(struct reading *it)
{
    fetch(it);
    overwrite(it);
}

/* ModRM's operand becomes the sum, in which fetch() has given its old value. */
static void update(struct reading *it, struct flow_sum sum)
{
    if (!it->code.in_memory) {
        set(it, it->code.direct, sum);
        return;
    }
    move(it, FLOW_SET, TEMPORARY, sum, it->size);
    touch(it, FLOW_STORE, TEMPORARY, it->size);
}

static void push(struct reading *it, int reg)
{
    move(it, FLOW_STORE, reg, sum_of(RSP, (uint64_t)-8), 8);
    move(it, FLOW_SET, RSP, sum_of(RSP, (uint64_t)-8), 8);
}

static void pop(struct reading *it, int reg)
{
    move(it, FLOW_LOAD, reg, sum_of(RSP, 0), 8);
    move(it, FLOW_SET, RSP, sum_of(RSP, 8), 8);
}

static void extend(struct reading *it, unsigned from, bool is_signed)
{
    const struct instruction *code = &it->code;
    bool is_second_byte =
        from == 1 && !(code->prefixes & PREFIX_REX) && code->direct >= RSI && code->direct <= RSP;
    if (it->size < 4 || is_second_byte) {
        touch(it, FLOW_LOAD, NONE, from);
        clobber(it, code->reg);
    } else if (code->in_memory) {
        touch(it, FLOW_LOAD, code->reg, from);
        it->flow.moves[0].is_signed = is_signed;
        if (is_signed && it->size == 4)
            set(it, code->reg, sum_of(code->reg, 0));
    } else {
        set(it, code->reg, (struct flow_sum){NONE, code->direct, 1, 0, from % 8, is_signed});
    }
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
}

static void read_string_operation(struct reading *it)
{
    unsigned operation = it->code.opcode & ~1U;
    bool is_repeated = it->code.selector >= 0xf2;
    unsigned size = is_repeated ? 0 : it->size;
    if (operation <= 0xa6 || operation == 0xac) { /* movs, cmps, lods */
        move(it, FLOW_LOAD, NONE, sum_of(RSI, 0), size);
        it->flow.clobbered |= REGISTER_BIT(RSI);
    }
    if (operation != 0xac)
        move(it, operation == 0xa4 || operation == 0xaa ? FLOW_STORE : FLOW_LOAD, NONE,
             sum_of(RDI, 0), size);
    it->flow.clobbered |= REGISTER_BIT(operation == 0xac ? RAX : RDI);
    it->flow.clobbered |= is_repeated ? REGISTER_BIT(RCX) : 0;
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

static void read_vector(struct reading *it)
{
    struct vector_flow vector = vector_flow_of(&it->code);
    it->flow.clobbered = vector.clobbered;
    if (it->code.is_displacement_scaled)
        it->code.memory.displacement *= vector.size;
    if (vector.has_vector_index || (it->code.is_displacement_scaled && !vector.size))
        it->code.memory = (struct memory_operand){TEMPORARY, NONE}; /* which nothing has set */
    touch(it, vector.stores ? FLOW_STORE : FLOW_LOAD, NONE, vector.size);
}

static bool read_control(struct reading *it)
{
    switch (it->code.opcode) {
    case 0xe0 ... 0xe3: /* loop */
        clobber(it, RCX);
        /* fall through */
    case 0x70 ... 0x7f:
    case MAP_0F + 0x80 ... MAP_0F + 0x8f:
        it->flow.control = FLOW_BRANCH;
        break;
    case 0xe8:
        it->flow.control = FLOW_CALL;
        break;
    case 0xe9:
    case 0xeb:
        it->flow.control = FLOW_JUMP;
        break;
    case 0xc2 ... 0xc3: /* ret */
    case 0xf4:
    case MAP_0F + 0x0b: /* ud2, ud1 */
    case MAP_0F + 0xb9:
        it->flow.control = FLOW_END;
        return true;
    default:
        return false;
    }
    it->flow.target = it->end + it->code.immediate;
    return true;
}

static bool read_copy(struct reading *it)
{
    const struct instruction *code = &it->code;
    switch (code->opcode) {
    case 0x50 ... 0x57:
    case 0x68:
    case 0x6a:
        push(it, code->reg);
        break;
    case 0x58 ... 0x5f:
        pop(it, code->reg);
        break;
    case 0xc9: /* leave */
        move(it, FLOW_SET, RSP, sum_of(RBP, 0), 8);
        pop(it, RBP);
        break;
    case 0x63:
        extend(it, 4, true);
        break;
    case 0x88 ... 0x89:
    case MAP_0F + 0xc3:
        if (code->in_memory)
            touch(it, FLOW_STORE, it->size > 1 ? code->reg : NONE, it->size);
        else
            set(it, code->direct, sum_of(code->reg, 0));
        break;
    case 0x8a ... 0x8b:
        extend(it, it->size, false);
        break;
    case 0x8d: /* lea */
        set(it, code->reg, address_of(it));
        break;
    case 0x98: /* cltq */
        set(it, RAX, (struct flow_sum){NONE, RAX, 1, 0, it->size / 2, true});
        break;
    case 0xb0 ... 0xbf:
        set(it, code->reg, sum_of(NONE, code->immediate));
        break;
    case 0xc6 ... 0xc7:
        if (code->in_memory)
            overwrite(it);
        else
            set(it, code->direct, sum_of(NONE, code->immediate));
        break;
    case MAP_0F + 0xb6 ... MAP_0F + 0xb7: /* movzx, movsx */
    case MAP_0F + 0xbe ... MAP_0F + 0xbf:
        extend(it, 1 + code->opcode % 2, code->opcode & 8);
        break;
    default:
        return false;
    }
    return true;
}

static bool read_computation(struct reading *it)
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
        break;
    case 0xc0 ... 0xc1: /* shifts */
    case 0xd0 ... 0xd3:
        if (code->extension == SHL && code->opcode < 0xd2)
            update(it, (struct flow_sum){NONE, fetch(it),
                                         1UL << (code->opcode < 0xd0 ? code->immediate % 64 : 1)});
        else
            modify(it);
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

/* Those whose results are not followed. */
static void read_other(struct reading *it)
{
    const struct instruction *code = &it->code;
    switch (code->opcode) {
    case 0x90: /* nop, unless REX makes it an xchg */
        it->flow.clobbered = code->prefixes & PREFIX_REX ? REGISTER_BIT(RAX) | REGISTER_BIT(R8) : 0;
        break;
    case 0x9b:
    case 0xa8 ... 0xa9: /* test */
    case 0xcc:
    case 0xf5:
    case 0xf8 ... 0xfd:
    case MAP_0F + 0x0d: /* hints */
    case MAP_0F + 0x18 ... MAP_0F + 0x1f:
        break;
    case 0x84 ... 0x85: /* test, bt */
    case MAP_0F + 0xa3:
        fetch(it);
        break;
    case 0x86 ... 0x87: /* xchg, xadd */
    case MAP_0F + 0xc0 ... MAP_0F + 0xc1:
        modify(it);
        clobber(it, code->reg);
        break;
    case 0x99: /* cqto */
        clobber(it, RDX);
        break;
    case 0xa4 ... 0xa7:
    case 0xaa ... 0xaf:
        read_string_operation(it);
        break;
    case MAP_0F + 0x40 ... MAP_0F + 0x4f: /* cmov, imul, and counts of bits */
    case MAP_0F + 0xaf:
    case MAP_0F + 0xb8:
    case MAP_0F + 0xbc ... MAP_0F + 0xbd:
    case MAP_0F + 0xc8 ... MAP_0F + 0xcf:
        fetch(it);
        clobber(it, code->reg);
        break;
    case MAP_0F + 0x90 ... MAP_0F + 0x9f: /* setcc */
        overwrite(it);
        break;
    case MAP_0F + 0xb0 ... MAP_0F + 0xb1: /* cmpxchg */
        clobber(it, RAX);
        /* fall through */
    case MAP_0F + 0xa4 ... MAP_0F + 0xa5: /* double shifts, and changes of a bit */
    case MAP_0F + 0xab ... MAP_0F + 0xad:
    case MAP_0F + 0xb3:
    case MAP_0F + 0xba ... MAP_0F + 0xbb:
        modify(it);
        break;
    case MAP_0F + 0x05: /* syscall */
        it->flow.clobbered = REGISTER_BIT(RAX) | REGISTER_BIT(RCX) | REGISTER_BIT(R11);
        break;
    case 0xd8 ... 0xdf:
    case MAP_0F + 0x10 ... MAP_0F + 0x17:
    case MAP_0F + 0x28 ... MAP_0F + 0x2f:
    case MAP_0F + 0x50 ... MAP_0F + 0x7f:
    case MAP_0F + 0xc2:
    case MAP_0F + 0xc4 ... MAP_0F + 0xc6:
    case MAP_0F + 0xd0 ... 2 * MAP_VECTOR:
        read_vector(it);
        break;
    default:
        it->flow.control = FLOW_UNKNOWN;
    }
}

static unsigned operand_size(const struct instruction *code)
{
    switch (code->opcode) {
    case 0xb0 ... 0xb7:
    case MAP_0F + 0x90 ... MAP_0F + 0x9f:
        return 1;
    case 0x00 ... 0x3f: /* these come in pairs, of which the first is for bytes */
    case 0x80 ... 0x8b:
    case 0xa4 ... 0xaf:
    case 0xc0 ... 0xc7:
    case 0xd0 ... 0xd3:
    case 0xf6 ... 0xff:
    case MAP_0F + 0xb0 ... MAP_0F + 0xb1:
    case MAP_0F + 0xc0 ... MAP_0F + 0xc1:
        if (code->opcode % 2 == 0)
            return 1;
        break;
    default:
        break;
    }
    return code->is_wide ? 8 : code->prefixes & PREFIX_OPERAND_16 ? 2 : 4;
}

struct flow flow_decode(const uint8_t *code, size_t size, uint64_t address)
{
    struct reading it = {decode_bytes(code, size)};
    it.end = address + it.code.size;
    it.size = operand_size(&it.code);
    it.flow = (struct flow){it.code.size, .target_register = NONE, .divisor = NONE};
    if (!it.code.size)
        return it.flow;
    it.flow.control = FLOW_NEXT;
    if (it.code.prefixes & (PREFIX_FS_OR_GS | PREFIX_ADDRESS_32))
        it.code.memory = (struct memory_operand){TEMPORARY, NONE}; /* which nothing has set */
    if (!read_control(&it) && !read_copy(&it) && !read_computation(&it))
        read_other(&it);
    return it.flow;
}
