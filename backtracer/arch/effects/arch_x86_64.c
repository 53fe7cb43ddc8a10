#include "backtracer/arch/effects/effect.h"

#include <string.h>

enum {
    INSTRUCTION_MAX = 15,
    WORD = 8,
    REX_B = 1,
    REX_X = 2,
    REX_R = 4,
    REX_W = 8,
    SP = 4, /* as instructions number them */
    FP = 5,
    NO_REGISTER = -1,
    TWO_BYTE = 0x100,
    VECTOR = 0x200,
};

/*
 * What follows each opcode. m: a ModRM operand. b, w, d: an immediate of 1, 2 or 4 bytes. z: one of
 * 2 or 4, by the operand size. v: of 2, 4 or 8. B, Z: ModRM, then b or z. t, T: the same for
 * `test`, and only ModRM for the rest of its group. ?: nothing that a compiler emits.
 */
static const char forms[] = "mmmmbz??mmmmbz??mmmmbz??mmmmbz??mmmmbz??mmmmbz??mmmmbz??mmmmbz??"
                            "????????????????................???m????zZbB....bbbbbbbbbbbbbbbb"
                            "BZ?Bmmmmmmmmmmm?..........?.....????....bz......bbbbbbbbvvvvvvvv"
                            "BBw.??BZ?.??.b??mmmm???.mmmmmmmmbbbb????dd?b?????.??..tT......mm"
                            /* after 0x0f */
                            "mm???.?????.?m??mmmmmmmmmmmmmmmm????????mmmmmmmm?.??????????????"
                            "mmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmBBBBmmm.????mmmm"
                            "ddddddddddddddddmmmmmmmmmmmmmmmm??.mBm?????mBmmmmmmmmmmmm.Bmmmmm"
                            "mmBmBBBm........mmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmm?";
_Static_assert(sizeof forms == VECTOR + 1, "a form for each opcode");

struct parts {
    const unsigned char *next;
    unsigned opcode, rex;
    bool is_16_bit;
    int reg;    /* the ModRM field that is a register, or more of the opcode */
    int direct; /* the operand, if it is a register */
    int base;   /* of the operand, if it is in memory and has no index */
    bool is_relative;
    uint64_t displacement, immediate;
};

static uint64_t take_signed(struct parts *parts, size_t size)
{
    uint64_t value = 0;
    memcpy(&value, parts->next, size);
    parts->next += size;
    uint64_t sign = size ? UINT64_C(1) << (8 * size - 1) : 0;
    return (value ^ sign) - sign;
}

/* Returns its form. */
static int take_opcode(struct parts *parts)
{
    static const char prefixes[] = "\x66\x67\x64\x65\x26\x2e\x36\x3e\xf0\xf2\xf3";
    while (*parts->next && strchr(prefixes, *parts->next))
        parts->is_16_bit |= *parts->next++ == 0x66;
    if ((*parts->next & 0xf0) == 0x40)
        parts->rex = *parts->next++;
    unsigned first = *parts->next++;
    unsigned map = 1;
    bool is_vector = first == 0xc5 || first == 0xc4 || first == 0x62;
    if (is_vector) {
        map = first == 0xc5 ? 1 : *parts->next & 7;
        parts->next += first == 0x62 ? 3 : 1 + (first == 0xc4);
    } else if (first != 0x0f) {
        parts->opcode = first;
        return forms[first];
    } else if (*parts->next == 0x38 || *parts->next == 0x3a) {
        map = *parts->next++ == 0x38 ? 2 : 3;
    }
    unsigned opcode = TWO_BYTE | *parts->next++;
    parts->opcode = is_vector || map != 1 ? VECTOR : opcode;
    if (map == 1)
        return forms[opcode];
    return map == 3 ? 'B' : 'm';
}

static void take_operand(struct parts *parts)
{
    int modrm = *parts->next++;
    int mode = modrm >> 6;
    int base = modrm & 7;
    int extension = parts->rex & REX_B ? 8 : 0;
    parts->reg = (modrm >> 3 & 7) | (parts->rex & REX_R ? 8 : 0);
    if (mode == 3) {
        parts->direct = base | extension;
        return;
    }
    parts->is_relative = mode == 0 && base == FP;
    bool has_index = base == SP && ((*parts->next >> 3 & 7) != SP || (parts->rex & REX_X));
    if (base == SP)
        base = *parts->next++ & 7;
    bool has_base = mode != 0 || base != FP;
    parts->base = has_base && !has_index ? base | extension : NO_REGISTER;
    parts->displacement = take_signed(parts, mode == 2 || !has_base ? 4 : (size_t)mode);
}

static size_t immediate_size(const struct parts *parts, int form)
{
    if (strchr("tT", form) && parts->reg > 1)
        return 0;
    if (form == 'v' && (parts->rex & REX_W))
        return 8;
    if (strchr("vzZT", form))
        return parts->is_16_bit && !(parts->rex & REX_W) ? 2 : 4;
    if (strchr("wd", form))
        return form == 'w' ? 2 : 4;
    return strchr("bBt", form) != NULL;
}

static struct effect of_push_or_pop(const struct parts *parts)
{
    bool is_pop = parts->opcode & 8;
    if ((parts->opcode & 7) == FP && !(parts->rex & REX_B))
        return (struct effect){is_pop ? EFFECT_POP_FP : EFFECT_PUSH_FP};
    return (struct effect){EFFECT_ADD_TO_SP, (uint64_t)(is_pop ? WORD : -WORD)};
}

static struct effect of_move(int to, int from, uint64_t offset)
{
    if (to == SP && (from == SP || from == FP))
        return (struct effect){from == SP ? EFFECT_ADD_TO_SP : EFFECT_SP_FROM_FP, offset};
    if (to == FP && from == SP && !offset)
        return (struct effect){EFFECT_FP_FROM_SP};
    return (struct effect){to == SP ? EFFECT_LOSE_SP : EFFECT_NONE};
}

/* gcc 16 saves a register with a move if only some ways through a function need it. */
static bool moves_fp_on_stack(const struct parts *parts)
{
    return parts->reg == FP && parts->base == SP && (parts->rex & REX_W);
}

static struct effect of_arithmetic(const struct parts *parts)
{
    enum {
        ADD = 0,
        SUBTRACT = 5,
        COMPARE = 7
    };
    if (parts->direct != SP || parts->reg == COMPARE)
        return (struct effect){EFFECT_NONE};
    if (parts->reg != ADD && parts->reg != SUBTRACT)
        return (struct effect){EFFECT_LOSE_SP};
    return (struct effect){EFFECT_ADD_TO_SP,
                           parts->reg == ADD ? parts->immediate : -parts->immediate};
}

/* A slot at a fixed place is one of the GOT's, so this sees through a PLT entry. */
static struct effect of_indirect(struct page_cache *memory, const struct parts *parts, uint64_t end)
{
    enum {
        CALL = 2,
        JUMP = 4,
        PUSH = 6
    };
    if (parts->reg == PUSH)
        return (struct effect){EFFECT_ADD_TO_SP, (uint64_t)-WORD};
    if (parts->reg != CALL && parts->reg != JUMP)
        return (struct effect){EFFECT_NONE};
    uint64_t target;
    if (!parts->is_relative || !page_cache_read_word(memory, end + parts->displacement, &target))
        target = 0;
    return (struct effect){parts->reg == CALL ? EFFECT_CALL : EFFECT_JUMP, target};
}

static struct effect interpret(struct page_cache *memory, const struct parts *parts, uint64_t end)
{
    switch (parts->opcode) {
    case 0x50 ... 0x5f:
        return of_push_or_pop(parts);
    case 0x68: /* push */
    case 0x6a:
        return (struct effect){EFFECT_ADD_TO_SP, (uint64_t)-WORD};
    case 0x70 ... 0x7f:
    case 0xe0 ... 0xe3:
    case TWO_BYTE + 0x80 ... TWO_BYTE + 0x8f:
        return (struct effect){EFFECT_BRANCH, end + parts->immediate};
    case 0x01: /* add, sub */
    case 0x29:
        return of_move(parts->direct, NO_REGISTER, 0);
    case 0x81:
    case 0x83:
        return of_arithmetic(parts);
    case 0x89:
        if (moves_fp_on_stack(parts))
            return (struct effect){EFFECT_STORE_FP, parts->displacement};
        return of_move(parts->direct, parts->reg, 0);
    case 0x8b:
        if (moves_fp_on_stack(parts))
            return (struct effect){EFFECT_LOAD_FP, parts->displacement};
        return of_move(parts->reg, parts->direct, 0);
    case 0x8d: /* lea */
        return of_move(parts->reg, parts->base, parts->displacement);
    case 0xb4: /* mov $0 to spl or to sp, with which gcc aligns to 256 and to 65536 */
    case 0xbc:
        return of_move((parts->rex & REX_B) || (parts->opcode == 0xb4 && !parts->rex) ? NO_REGISTER
                                                                                      : SP,
                       NO_REGISTER, 0);
    case 0xc3:
        return (struct effect){EFFECT_RETURN};
    case 0xc9:
        return (struct effect){EFFECT_LEAVE};
    case 0xcc: /* int3, hlt, ud2 */
    case 0xf4:
    case TWO_BYTE + 0x0b:
        return (struct effect){EFFECT_TRAP};
    case 0xe8:
        return (struct effect){EFFECT_CALL, end + parts->immediate};
    case 0xe9:
    case 0xeb:
        return (struct effect){EFFECT_JUMP, end + parts->immediate};
    case 0xff:
        return of_indirect(memory, parts, end);
    default:
        return (struct effect){EFFECT_NONE};
    }
}

static struct effect effect_at(struct page_cache *memory, uint64_t pc)
{
    /* The zeros end any run of prefixes, and leave room for the longest operands after it. */
    unsigned char code[3 * INSTRUCTION_MAX] = {0};
    if (!page_cache_read(memory, pc, code, INSTRUCTION_MAX))
        return (struct effect){EFFECT_UNKNOWN};
    struct parts parts = {.next = code, .direct = NO_REGISTER, .base = NO_REGISTER};
    int form = take_opcode(&parts);
    if (form == '?')
        return (struct effect){EFFECT_UNKNOWN};
    if (strchr("mBZtT", form))
        take_operand(&parts);
    parts.immediate = take_signed(&parts, immediate_size(&parts, form));
    size_t size = (size_t)(parts.next - code);
    struct effect effect = interpret(memory, &parts, pc + size);
    effect.size = size;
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
