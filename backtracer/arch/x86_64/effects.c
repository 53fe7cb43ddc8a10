#include "backtracer/arch/effect.h"
#include "backtracer/arch/x86_64/decode.h"

_Static_assert((int)NO_REGISTER == EFFECT_NO_REGISTER && (int)RIP == EFFECT_REGISTERS,
               "the decoder's registers are passed on as they are");

static int sole_base(const struct instruction *code)
{
    return code->memory.index == NO_REGISTER ? code->memory.base : NO_REGISTER;
}

static struct effect of_move(int to, int from, uint64_t offset)
{
    if (to == NO_REGISTER)
        return (struct effect){EFFECT_NONE};
    return (struct effect){EFFECT_MOVE, offset, to, from == RIP ? NO_REGISTER : from};
}

static struct effect of_loss(int reg)
{
    return of_move(reg, NO_REGISTER, 0);
}

static bool is_wide(const struct instruction *code)
{
    return code->prefixes & PREFIX_OPERAND_64;
}

static struct effect of_mov(const struct instruction *code, bool is_to_reg)
{
    int to = is_to_reg ? code->reg : code->direct;
    if (!is_wide(code))
        return of_loss(to);
    if (!code->in_memory)
        return of_move(to, is_to_reg ? code->direct : code->reg, 0);
    int base = sole_base(code);
    if (base == NO_REGISTER || base == RIP || (code->prefixes & PREFIX_FS_OR_GS))
        return of_loss(to);
    return (struct effect){is_to_reg ? EFFECT_LOAD : EFFECT_STORE, code->memory.displacement,
                           code->reg, base};
}

static struct effect of_arithmetic(const struct instruction *code)
{
    enum {
        ADD = 0,
        AND = 4,
        SUBTRACT = 5,
        COMPARE = 7
    };
    if (code->in_memory || code->extension == COMPARE)
        return (struct effect){EFFECT_NONE};
    if (is_wide(code) && code->extension == AND)
        return (struct effect){EFFECT_ALIGN, code->immediate, code->direct};
    if (!is_wide(code) || (code->extension != ADD && code->extension != SUBTRACT))
        return of_loss(code->direct);
    return of_move(code->direct, code->direct,
                   code->extension == ADD ? code->immediate : -code->immediate);
}

/* The short forms of add, and and sub, which are for rax alone. */
static struct effect of_accumulator(struct instruction code)
{
    code.direct = RAX;
    code.extension = code.opcode >> 3;
    return of_arithmetic(&code);
}

static struct effect of_comparison(const struct instruction *code)
{
    if (code->in_memory || (code->reg != RSP && code->direct != RSP))
        return (struct effect){EFFECT_NONE};
    return (struct effect){EFFECT_COMPARE_SP, .reg = code->reg == RSP ? code->direct : code->reg};
}

/* gcc aligns to 256 and to 65536 with a move of 0 to spl or to sp. */
static struct effect of_constant(const struct instruction *code)
{
    bool is_byte = code->opcode == 0xb4;
    if (is_byte && !(code->prefixes & PREFIX_REX))
        return (struct effect){EFFECT_NONE}; /* to ah */
    if (code->reg != RSP)
        return (struct effect){EFFECT_CONSTANT, code->immediate, code->reg};
    if (code->immediate || !(is_byte || (code->prefixes & PREFIX_OPERAND_16)))
        return of_loss(RSP);
    return (struct effect){EFFECT_ALIGN, ~(uint64_t)(is_byte ? UINT8_MAX : UINT16_MAX), RSP};
}

/* A slot at a fixed place is one of the GOT's, so this sees through a PLT entry. */
static struct effect of_indirect(struct page_cache *memory, const struct instruction *code,
                                 uint64_t end)
{
    bool is_call = code->extension == INDIRECT_CALL;
    if (code->extension == INDIRECT_PUSH)
        return (struct effect){EFFECT_PUSH, .reg = NO_REGISTER};
    if (!is_call && code->extension != INDIRECT_JUMP)
        return (struct effect){EFFECT_NONE};
    uint64_t target;
    if (code->memory.base != RIP ||
        !page_cache_read_word(memory, end + code->memory.displacement, &target))
        target = 0;
    return (struct effect){is_call ? EFFECT_CALL : EFFECT_JUMP, target};
}

static struct effect interpret(struct page_cache *memory, const struct instruction *code,
                               uint64_t end)
{
    switch (code->opcode) {
    case 0x50 ... 0x5f:
        return (struct effect){code->opcode & 8 ? EFFECT_POP : EFFECT_PUSH, .reg = code->reg};
    case 0x68: /* push of a constant, or of the flags */
    case 0x6a:
    case 0x9c:
        return (struct effect){EFFECT_PUSH, .reg = NO_REGISTER};
    case 0x8f:
    case 0x9d:
        return (struct effect){EFFECT_POP, .reg = code->direct};
    case 0x70 ... 0x7f:
    case 0xe0 ... 0xe3:
    case MAP_0F + 0x80 ... MAP_0F + 0x8f:
        return (struct effect){EFFECT_BRANCH, end + code->immediate};
    case 0x01: /* add, and, xor */
    case 0x21:
    case 0x31:
        return of_loss(code->direct);
    case 0x03: /* the same the other way, sub and cmov */
    case 0x23:
    case 0x2b:
    case 0x33:
    case MAP_0F + 0x40 ... MAP_0F + 0x4f:
        return of_loss(code->reg);
    case 0x29:
        return (struct effect){code->in_memory ? EFFECT_NONE : EFFECT_SUBTRACT, 0, code->direct,
                               code->reg};
    case 0x05:
    case 0x25:
    case 0x2d:
        return of_accumulator(*code);
    case 0x39:
    case 0x3b:
        return of_comparison(code);
    case 0x81:
    case 0x83:
        return of_arithmetic(code);
    case 0x87: /* xchg */
        return of_loss(code->direct == RSP ? RSP : code->reg);
    case 0x89:
    case 0x8b:
        return of_mov(code, code->opcode == 0x8b);
    case 0x8d: /* lea */
        return of_move(code->reg, is_wide(code) ? sole_base(code) : NO_REGISTER,
                       code->memory.displacement);
    case 0xb4:
    case 0xb8 ... 0xbf:
        return of_constant(code);
    case 0xc2:
    case 0xc3:
        return (struct effect){EFFECT_RETURN};
    case 0xc8: /* its second operand nests Pascal's procedures */
        return (struct effect){code->immediate >> 16 ? EFFECT_UNKNOWN : EFFECT_ENTER,
                               code->immediate};
    case 0xc9:
        return (struct effect){EFFECT_LEAVE};
    case 0xcc: /* int3, hlt, ud2, ud1 */
    case 0xf4:
    case MAP_0F + 0x0b:
    case MAP_0F + 0xb9:
        return (struct effect){EFFECT_TRAP};
    case 0xe8:
        return (struct effect){EFFECT_CALL, end + code->immediate};
    case 0xe9:
    case 0xeb:
        return (struct effect){EFFECT_JUMP, end + code->immediate};
    case 0xff:
        return of_indirect(memory, code, end);
    default:
        return (struct effect){EFFECT_NONE};
    }
}

static struct effect effect_at(struct page_cache *memory, uint64_t pc)
{
    struct instruction code = decode_at(memory, pc);
    bool is_of_frames = code.opcode == 0xc2 || code.opcode == 0xc8 || code.opcode == 0x8f;
    if (!code.size || (code.is_unusual && !is_of_frames))
        return (struct effect){EFFECT_UNKNOWN};
    struct effect effect = interpret(memory, &code, pc + code.size);
    effect.size = code.size;
    return effect;
}

static uint64_t callee(struct page_cache *memory, uint64_t return_address)
{
    /* A direct call, or one through the GOT. */
    for (size_t size = 5; size <= 6; size++) {
        struct effect effect = effect_at(memory, return_address - size);
        if (effect.kind == EFFECT_CALL && effect.size == size)
            return effect.operand;
    }
    return 0;
}

/*
 * Follows the code after a system call as if that had returned 0. The child of a clone then clears
 * the frame pointer, as the ABI asks of an outermost frame, and calls its function.
 */
static bool is_on_way_of_child(struct page_cache *memory, uint64_t at,
                               const struct registers *frame)
{
    enum {
        STEPS_MAX = 12,
        TEST = 0x85,
        XOR = 0x31,
        JUMP_IF_ZERO = 0x74
    };
    uint64_t pc = frame->values[RIP];
    bool has_zero = registers_has(frame, RAX) && !frame->values[RAX];
    bool is_on_way = false, is_cleared = false;
    for (int step = 0; step < STEPS_MAX; step++) {
        struct instruction code = decode_at(memory, at);
        struct effect effect = effect_at(memory, at);
        if (!code.size || effect.kind == EFFECT_RETURN || (!step && code.opcode != TEST))
            return false;
        is_cleared |= code.opcode == XOR && code.reg == RBP && code.direct == RBP;
        is_on_way |= at == pc && (has_zero || is_cleared);
        if (effect.kind == EFFECT_CALL)
            return is_cleared && (is_on_way || at + code.size == pc);
        at = code.opcode == JUMP_IF_ZERO ? effect.operand : at + code.size;
    }
    return false;
}

static bool starts_thread(struct page_cache *memory, const struct registers *frame)
{
    enum {
        REACH = 32
    };
    unsigned char code[REACH];
    uint64_t start = frame->values[RIP] - sizeof code;
    if (!page_cache_read(memory, start, code, sizeof code))
        return false;
    for (size_t end = 2; end <= sizeof code; end++) {
        bool is_syscall = code[end - 2] == 0x0f && code[end - 1] == 0x05;
        if (is_syscall && is_on_way_of_child(memory, start + end, frame))
            return true;
    }
    return false;
}

const struct code_reader code_reader = {effect_at, callee, starts_thread};
