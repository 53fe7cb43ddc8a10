#include <string.h>

#include "backtracer/arch/effect.h"
#include "backtracer/arch/x86_64/decode.h"

enum {
    WORD = 8
};

static int sole_base(const struct instruction *code)
{
    return code->memory.index == NO_REGISTER ? code->memory.base : NO_REGISTER;
}

static struct effect of_push_or_pop(const struct instruction *code)
{
    bool is_pop = code->opcode & 8;
    if (code->reg == RBP)
        return (struct effect){is_pop ? EFFECT_POP_FP : EFFECT_PUSH_FP};
    return (struct effect){EFFECT_ADD_TO_SP, (uint64_t)(is_pop ? WORD : -WORD)};
}

static struct effect of_move(int to, int from, uint64_t offset)
{
    if (to == RSP && (from == RSP || from == RBP))
        return (struct effect){from == RSP ? EFFECT_ADD_TO_SP : EFFECT_SP_FROM_FP, offset};
    if (to == RBP && from == RSP && !offset)
        return (struct effect){EFFECT_FP_FROM_SP};
    return (struct effect){to == RSP ? EFFECT_LOSE_SP : EFFECT_NONE};
}

/* gcc 16 saves a register with a move if only some ways through a function need it. */
static bool moves_fp_on_stack(const struct instruction *code)
{
    return code->reg == RBP && sole_base(code) == RSP && (code->prefixes & PREFIX_OPERAND_64);
}

static struct effect of_arithmetic(const struct instruction *code)
{
    enum {
        ADD = 0,
        SUBTRACT = 5,
        COMPARE = 7
    };
    if (code->direct != RSP || code->extension == COMPARE)
        return (struct effect){EFFECT_NONE};
    if (code->extension != ADD && code->extension != SUBTRACT)
        return (struct effect){EFFECT_LOSE_SP};
    return (struct effect){EFFECT_ADD_TO_SP,
                           code->extension == ADD ? code->immediate : -code->immediate};
}

/* A slot at a fixed place is one of the GOT's, so this sees through a PLT entry. */
static struct effect of_indirect(struct page_cache *memory, const struct instruction *code,
                                 uint64_t end)
{
    bool is_call = code->extension == INDIRECT_CALL;
    if (code->extension == INDIRECT_PUSH)
        return (struct effect){EFFECT_ADD_TO_SP, (uint64_t)-WORD};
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
        return of_push_or_pop(code);
    case 0x68: /* push */
    case 0x6a:
        return (struct effect){EFFECT_ADD_TO_SP, (uint64_t)-WORD};
    case 0x70 ... 0x7f:
    case 0xe0 ... 0xe3:
    case MAP_0F + 0x80 ... MAP_0F + 0x8f:
        return (struct effect){EFFECT_BRANCH, end + code->immediate};
    case 0x01: /* add, sub */
    case 0x29:
        return of_move(code->direct, NO_REGISTER, 0);
    case 0x81:
    case 0x83:
        return of_arithmetic(code);
    case 0x89:
        if (moves_fp_on_stack(code))
            return (struct effect){EFFECT_STORE_FP, code->memory.displacement};
        return of_move(code->direct, code->reg, 0);
    case 0x8b:
        if (moves_fp_on_stack(code))
            return (struct effect){EFFECT_LOAD_FP, code->memory.displacement};
        return of_move(code->reg, code->direct, 0);
    case 0x8d: /* lea */
        return of_move(code->reg, sole_base(code), code->memory.displacement);
    case 0xb4: /* mov $0 to spl or to sp, with which gcc aligns to 256 and to 65536 */
    case 0xbc:
        if (code->opcode == 0xb4 && !(code->prefixes & PREFIX_REX))
            return (struct effect){EFFECT_NONE}; /* to ah */
        return of_move(code->reg, NO_REGISTER, 0);
    case 0xc3:
        return (struct effect){EFFECT_RETURN};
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
    if (!code.size || code.is_unusual)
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

static bool starts_thread(struct page_cache *memory, uint64_t return_address)
{
    /* xor %ebp, %ebp; pop %rdi; call *%r9 */
    static const unsigned char start[] = {0x31, 0xed, 0x5f, 0x41, 0xff, 0xd1};
    unsigned char code[sizeof start];
    return page_cache_read(memory, return_address - sizeof code, code, sizeof code) &&
           memcmp(code, start, sizeof code) == 0;
}

const struct code_reader code_reader = {effect_at, callee, starts_thread};
