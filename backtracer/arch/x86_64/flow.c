#include "backtracer/arch/flow.h"

#include "backtracer/arch/x86_64/arithmetic_flow.h"
#include "backtracer/arch/x86_64/vector_flow.h"

const int flow_arguments[FLOW_ARGUMENTS] = {RDI, RSI, RDX, RCX, R8, R9};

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
    if (!read_control(&it) && !read_copy(&it) && !arithmetic_flow_read(&it))
        read_other(&it);
    return it.flow;
}
