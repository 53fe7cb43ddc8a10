#include "backtracer/arch/x86_64/decode.h"

#include <string.h>

#include "backtracer/base/macros.h"

enum {
    INSTRUCTION_MAX = 15,
    REX_B = 1,
    REX_X = 2,
    REX_R = 4,
    REX_W = 8,
};

/* What follows an opcode, and what sort it is. One with no form is no instruction. */
enum form {
    BARE = 1 << 0,
    MODRM = 1 << 1,
    NAMES_REGISTER = 1 << 2, /* in its low three bits */
    ADDRESS = 1 << 3,        /* a whole one, in place of ModRM */
    IMM8 = 1 << 4,
    IMM16 = 1 << 5,
    IMM32 = 1 << 6,
    IMM16_32 = 1 << 7, /* by the operand size */
    IMM16_32_64 = 1 << 8,
    IMM_IF_TEST = 1 << 9, /* the rest of its group has no immediate */
    UNUSUAL = 1 << 10,
    PRIVILEGED = 1 << 11,
};

#define ARITHMETIC(first)                                                                          \
    [(first)...(first) + 3] = MODRM, [(first) + 4] = IMM8, [(first) + 5] = IMM16_32

/* clang-format off */
static const uint16_t one_byte_forms[256] = {
    ARITHMETIC(0x00), ARITHMETIC(0x08), ARITHMETIC(0x10), ARITHMETIC(0x18), /* add, or, adc, sbb */
    ARITHMETIC(0x20), ARITHMETIC(0x28), ARITHMETIC(0x30), ARITHMETIC(0x38), /* and, sub, xor, cmp */
    [0x50 ... 0x5f] = NAMES_REGISTER,                                       /* push, pop */
    [0x63] = MODRM,                                                         /* movsxd */
    [0x68] = IMM16_32, [0x69] = MODRM | IMM16_32,                           /* push, imul */
    [0x6a] = IMM8, [0x6b] = MODRM | IMM8,                                   /* push, imul */
    [0x6c ... 0x6f] = PRIVILEGED,                                           /* ins, outs */
    [0x70 ... 0x7f] = IMM8,                                                 /* jcc */
    [0x80] = MODRM | IMM8, [0x81] = MODRM | IMM16_32, [0x83] = MODRM | IMM8, /* arithmetic */
    [0x84 ... 0x8e] = MODRM, [0x8f] = MODRM | UNUSUAL,                      /* test to lea, pop */
    [0x90 ... 0x99] = BARE, [0x9b ... 0x9f] = BARE,                         /* xchg to lahf */
    [0xa0 ... 0xa3] = ADDRESS | UNUSUAL,                                    /* movabs */
    [0xa4 ... 0xa7] = BARE, [0xaa ... 0xaf] = BARE,                         /* on strings */
    [0xa8] = IMM8, [0xa9] = IMM16_32,                                       /* test */
    [0xb0 ... 0xb7] = NAMES_REGISTER | IMM8,                                /* mov */
    [0xb8 ... 0xbf] = NAMES_REGISTER | IMM16_32_64,                         /* mov */
    [0xc0 ... 0xc1] = MODRM | IMM8, [0xd0 ... 0xd3] = MODRM,                /* shifts */
    [0xc2] = IMM16, [0xc3] = BARE,                                          /* ret */
    [0xc6] = MODRM | IMM8, [0xc7] = MODRM | IMM16_32,                       /* mov */
    [0xc8] = IMM16 | IMM8 | UNUSUAL, [0xc9] = BARE,                         /* enter, leave */
    [0xca] = IMM16 | UNUSUAL, [0xcb] = UNUSUAL, [0xcf] = UNUSUAL,           /* far ret, iret */
    [0xcc] = BARE, [0xcd] = IMM8 | PRIVILEGED, [0xf1] = BARE,               /* int3, int, int1 */
    [0xd7] = BARE, [0xd8 ... 0xdf] = MODRM,                                 /* xlat, x87 */
    [0xe0 ... 0xe3] = IMM8,                                                 /* loop, jrcxz */
    [0xe4 ... 0xe7] = IMM8 | PRIVILEGED | UNUSUAL,                          /* in, out */
    [0xe8 ... 0xe9] = IMM32, [0xeb] = IMM8,                                 /* call, jmp */
    [0xec ... 0xef] = PRIVILEGED | UNUSUAL,                                 /* in, out */
    [0xf4] = PRIVILEGED, [0xfa ... 0xfb] = PRIVILEGED,                      /* hlt, cli, sti */
    [0xf5] = BARE, [0xf8 ... 0xf9] = BARE, [0xfc ... 0xfd] = BARE,          /* on flags */
    [0xf6] = MODRM | IMM8 | IMM_IF_TEST,                                    /* test to idiv */
    [0xf7] = MODRM | IMM16_32 | IMM_IF_TEST,
    [0xfe ... 0xff] = MODRM,                                                /* inc to push */
};

static const uint16_t map_0f_forms[256] = {
    [0x00 ... 0x01] = MODRM, [0x02 ... 0x03] = MODRM | UNUSUAL,             /* system, lar, lsl */
    [0x05] = BARE, [0x0b] = BARE, [0x0d] = MODRM,                     /* syscall, ud2, prefetch */
    [0x06 ... 0x09] = PRIVILEGED | UNUSUAL,                                 /* clts to wbinvd */
    [0x10 ... 0x1f] = MODRM, [0x28 ... 0x2f] = MODRM,                       /* SSE, hints */
    [0x30] = PRIVILEGED | UNUSUAL, [0x31] = PRIVILEGED,                     /* wrmsr, rdtsc */
    [0x32 ... 0x33] = PRIVILEGED | UNUSUAL, [0x35] = PRIVILEGED | UNUSUAL,  /* rdmsr to sysexit */
    [0x40 ... 0x6f] = MODRM, [0x70 ... 0x73] = MODRM | IMM8,                /* cmov, SSE */
    [0x74 ... 0x76] = MODRM, [0x77] = BARE,                                 /* pcmpeq, emms */
    [0x78 ... 0x7b] = MODRM | UNUSUAL, [0x7c ... 0x7f] = MODRM,             /* AVX-512, SSE */
    [0x80 ... 0x8f] = IMM32, [0x90 ... 0x9f] = MODRM,                       /* jcc, setcc */
    [0xa2] = BARE, [0xa3] = MODRM, [0xab] = MODRM,                          /* cpuid, bt, bts */
    [0xa4] = MODRM | IMM8, [0xa5] = MODRM, [0xac] = MODRM | IMM8,           /* shld, shrd */
    [0xad ... 0xb9] = MODRM, [0xba] = MODRM | IMM8,                         /* shrd to ud1, bt */
    [0xbb ... 0xc1] = MODRM, [0xc2] = MODRM | IMM8,                         /* btc to xadd, cmpps */
    [0xc3] = MODRM, [0xc4 ... 0xc6] = MODRM | IMM8,                         /* movnti to shufps */
    [0xc7] = MODRM, [0xc8 ... 0xcf] = NAMES_REGISTER,                       /* cmpxchg16b, bswap */
    [0xd0 ... 0xfe] = MODRM,                                                /* SSE */
};

static const uint8_t legacy_prefixes[256] = {
    [0x66] = PREFIX_OPERAND_16, [0x67] = PREFIX_ADDRESS_32, [0x64 ... 0x65] = PREFIX_FS_OR_GS,
    [0x26] = PREFIX_OTHER, [0x2e] = PREFIX_OTHER, [0x36] = PREFIX_OTHER, [0x3e] = PREFIX_OTHER,
    [0xf0] = PREFIX_OTHER, [0xf2 ... 0xf3] = PREFIX_OTHER,
};
/* clang-format on */

struct decoder {
    const unsigned char *next;
    unsigned rex;
    bool is_evex;
    struct instruction result;
};

static uint64_t take_signed(struct decoder *decoder, size_t size)
{
    uint64_t value = 0;
    memcpy(&value, decoder->next, size);
    decoder->next += size;
    uint64_t sign = size ? UINT64_C(1) << (8 * size - 1) : 0;
    return (value ^ sign) - sign;
}

/* From the low three bits of `field`, and the bit of REX that extends them. */
static int register_of(const struct decoder *decoder, unsigned field, unsigned rex_bit)
{
    static const int first_eight[] = {RAX, RCX, RDX, RBX, RSP, RBP, RSI, RDI};
    return decoder->rex & rex_bit ? R8 + (int)(field & 7) : first_eight[field & 7];
}

static void take_prefixes(struct decoder *decoder)
{
    for (unsigned byte; legacy_prefixes[byte = *decoder->next]; decoder->next++) {
        decoder->result.prefixes |= legacy_prefixes[byte];
        if (byte == 0xf2 || byte == 0xf3 || (byte == 0x66 && !decoder->result.selector))
            decoder->result.selector = byte;
    }
    if ((*decoder->next & 0xf0) == 0x40) {
        decoder->rex = *decoder->next++;
        decoder->result.prefixes |= PREFIX_REX | (decoder->rex & REX_W ? PREFIX_OPERAND_64 : 0);
        decoder->result.is_wide = decoder->rex & REX_W;
    }
}

/* `code` is a VEX or EVEX prefix. */
static void read_vector_fields(struct decoder *decoder, const unsigned char *code)
{
    static const uint8_t selectors[] = {0, 0x66, 0xf3, 0xf2};
    struct instruction *result = &decoder->result;
    unsigned fields = code[code[0] == 0xc5 ? 1 : 2], number = ~fields >> 3 & 15;
    decoder->is_evex = code[0] == 0x62;
    result->selector = selectors[fields & 3];
    result->vector_size = 16 << (decoder->is_evex ? code[3] >> 5 & 3 : fields >> 2 & 1);
    result->vex_register = number < 8 ? register_of(decoder, number, 0) : (int)number;
    result->is_wide = code[0] != 0xc5 && fields >> 7;
    result->is_broadcast = decoder->is_evex && code[3] >> 4 & 1;
}

static unsigned take_map(struct decoder *decoder)
{
    const unsigned char *code = decoder->next;
    switch (code[0]) {
    case 0x0f:
        decoder->next += code[1] == 0x38 || code[1] == 0x3a ? 2 : 1;
        return code[1] == 0x38 ? MAP_0F38 : code[1] == 0x3a ? MAP_0F3A : MAP_0F;
    case 0xc5: /* a short VEX. Like the next two, it keeps bits of REX inverted */
        decoder->next += 2;
        read_vector_fields(decoder, code);
        decoder->rex = ~(unsigned)code[1] >> 5 & REX_R;
        return MAP_VECTOR + MAP_0F;
    case 0xc4: /* VEX */
    case 0x62: /* EVEX */
        decoder->next += code[0] == 0xc4 ? 3 : 4;
        read_vector_fields(decoder, code);
        decoder->rex = ~(unsigned)code[1] >> 5 & (REX_R | REX_X | REX_B);
        return MAP_VECTOR + (code[1] & 7) * MAP_0F;
    default:
        return 0;
    }
}

static unsigned form_of(unsigned map, unsigned last_byte)
{
    if (map == 0 || map == MAP_0F)
        return (map ? map_0f_forms : one_byte_forms)[last_byte];
    if (map == MAP_VECTOR + MAP_0F)
        return map_0f_forms[last_byte] & ~PRIVILEGED;
    return map % MAP_VECTOR == MAP_0F3A ? MODRM | IMM8 : MODRM;
}

static void take_modrm(struct decoder *decoder)
{
    enum {
        SIB_FOLLOWS = 4,
        NO_BASE = 5 /* in mode 0 */
    };
    struct instruction *result = &decoder->result;
    unsigned modrm = *decoder->next++, mode = modrm >> 6, base = modrm & 7;
    result->extension = modrm >> 3 & 7;
    result->reg = register_of(decoder, result->extension, REX_R);
    result->in_memory = mode != 3;
    if (!result->in_memory) {
        result->direct = register_of(decoder, base, REX_B);
        return;
    }
    if (base == SIB_FOLLOWS) {
        unsigned sib = *decoder->next++;
        int index = register_of(decoder, sib >> 3, REX_X);
        result->memory.index = index == RSP ? NO_REGISTER : index;
        result->memory.scale = 1U << (sib >> 6);
        base = sib & 7;
    }
    bool has_base = mode != 0 || base != NO_BASE;
    if (has_base || (modrm & 7) != SIB_FOLLOWS)
        result->memory.base = has_base ? register_of(decoder, base, REX_B) : RIP;
    result->memory.displacement = take_signed(decoder, mode == 2 || !has_base ? 4 : mode);
    result->is_displacement_scaled = decoder->is_evex && mode == 1;
}

static size_t immediate_size(const struct instruction *instruction, unsigned form)
{
    if ((form & IMM_IF_TEST) && instruction->extension > 1)
        return 0;
    if ((form & (IMM16_32 | IMM16_32_64)) && (instruction->prefixes & PREFIX_OPERAND_64))
        return form & IMM16_32 ? 4 : 8;
    if (form & (IMM16_32 | IMM16_32_64))
        return instruction->prefixes & PREFIX_OPERAND_16 ? 2 : 4;
    return (form & IMM8 ? 1 : 0) + (form & IMM16 ? 2 : 0) + (form & IMM32 ? 4 : 0);
}

struct instruction decode_bytes(const unsigned char *bytes, size_t size)
{
    static const struct instruction none = {
        .reg = NO_REGISTER, .direct = NO_REGISTER, .memory = {NO_REGISTER, NO_REGISTER}};
    /* The zeros end any run of prefixes, and leave room for the longest operands after it. */
    unsigned char code[3 * INSTRUCTION_MAX] = {0};
    size = MIN(size, INSTRUCTION_MAX);
    memcpy(code, bytes, size);
    struct decoder decoder = {code, .result = none};
    struct instruction *result = &decoder.result;

    take_prefixes(&decoder);
    unsigned map = take_map(&decoder);
    unsigned form = form_of(map, *decoder.next);
    result->opcode = map + *decoder.next++;
    result->is_privileged = form & PRIVILEGED;
    result->is_unusual = form & UNUSUAL;
    if (form & MODRM)
        take_modrm(&decoder);
    if (form & NAMES_REGISTER)
        result->reg = register_of(&decoder, result->opcode, REX_B);
    if (form & ADDRESS) {
        result->in_memory = true;
        result->memory.displacement =
            take_signed(&decoder, result->prefixes & PREFIX_ADDRESS_32 ? 4 : 8);
    }
    result->immediate = take_signed(&decoder, immediate_size(result, form));
    result->size = (size_t)(decoder.next - code);
    return form && result->size <= size ? *result : none;
}

struct instruction decode_at(struct page_cache *memory, uint64_t pc)
{
    unsigned char code[INSTRUCTION_MAX];
    size_t size = sizeof code; /* less at the end of a mapping */
    while (size && !page_cache_read(memory, pc, code, size))
        size--;
    return decode_bytes(code, size);
}

bool decode_operand_address(const struct instruction *instruction,
                            const struct registers *registers, uint64_t *address)
{
    const struct memory_operand *operand = &instruction->memory;
    *address = operand->displacement + (operand->base == RIP ? instruction->size : 0);
    if (operand->base != NO_REGISTER)
        *address += registers->values[operand->base];
    if (operand->index != NO_REGISTER)
        *address += registers->values[operand->index] * operand->scale;
    return instruction->in_memory &&
           !(instruction->prefixes & (PREFIX_ADDRESS_32 | PREFIX_FS_OR_GS));
}

bool decode_operand_value(struct page_cache *memory, const struct instruction *instruction,
                          const struct registers *registers, size_t size, uint64_t *value)
{
    /* Without REX, these four encodings are the second bytes of other registers. */
    static const int second_byte_of[] = {[RSP] = RAX, [RBP] = RCX, [RSI] = RDX, [RDI] = RBX};
    int direct = instruction->direct;
    uint64_t address;
    *value = 0;
    if (direct == NO_REGISTER)
        return decode_operand_address(instruction, registers, &address) &&
               page_cache_read(memory, address, value, size);
    uint64_t whole = registers->values[direct];
    if (size == 1 && !(instruction->prefixes & PREFIX_REX) && direct >= RSI && direct <= RSP)
        whole = registers->values[second_byte_of[direct]] >> 8;
    memcpy(value, &whole, size);
    return true;
}
