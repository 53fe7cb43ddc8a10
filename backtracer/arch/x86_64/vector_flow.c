#include "backtracer/arch/x86_64/vector_flow.h"

static uint64_t bit_of(int reg)
{
    return reg == NO_REGISTER ? 0 : REGISTER_BIT(reg);
}

static struct vector_flow reads(unsigned size, uint64_t clobbered)
{
    return (struct vector_flow){size, .clobbered = clobbered};
}

static struct vector_flow writes(unsigned size, uint64_t clobbered)
{
    return (struct vector_flow){size, true, .clobbered = clobbered};
}

static struct vector_flow of_x87(const struct instruction *code)
{
    static const uint8_t sizes[8] = {4, 4, 4, 4, 8, 8, 2, 2};
    unsigned group = code->opcode & 7, extension = code->extension;
    if (!code->in_memory)
        return reads(0, group == 7 ? bit_of(RAX) : 0); /* fnstsw */
    if (group % 2 == 0)
        return reads(sizes[group], 0);
    unsigned size = sizes[group];
    if (extension >= 4)
        size = extension % 2 == 0 ? 0 : group == 3 ? 10 : group == 7 ? 8 : 2;
    return extension == 0 || extension == 4 || extension == 5 ? reads(size, 0) : writes(size, 0);
}

static struct vector_flow of_map_0f(const struct instruction *code, unsigned whole)
{
    unsigned opcode = code->opcode & 0xff, selector = code->selector, word = code->is_wide ? 8 : 4;
    unsigned floats = selector == 0xf3 ? 4 : selector == 0xf2 ? 8 : whole;
    unsigned integers = selector ? whole : 8;
    switch (opcode) {
    case 0x10: /* movups to movsd */
    case 0x28:
    case 0x51 ... 0x59: /* arithmetic */
    case 0x5c ... 0x5f:
    case 0xc2:
        return reads(floats, 0);
    case 0x11:
    case 0x29:
    case 0x2b:
        return writes(floats, 0);
    case 0x12: /* halves */
    case 0x16:
        return reads(selector == 0xf3 || whole > 16 ? whole : 8, 0);
    case 0x13:
    case 0x17:
    case 0xd6:
        return writes(8, 0);
    case 0x2a: /* from an integer */
    case 0x6e:
        return reads(word, 0);
    case 0x2c ... 0x2d: /* to one */
    case 0x50:
    case 0x78 ... 0x79:
    case 0x93:
    case 0xc5:
    case 0xd7:
        return reads(floats, bit_of(code->reg));
    case 0x2e ... 0x2f: /* comparisons */
        return reads(selector ? 8 : 4, 0);
    case 0x5a: /* between the precisions */
        return reads(selector ? floats : whole / 2, 0);
    case 0x7e:
        return selector == 0xf3 ? reads(8, 0) : writes(word, bit_of(code->direct));
    case 0x7f:
    case 0xe7:
        return writes(integers, 0);
    case 0x91: /* a mask register */
    case 0xae: /* vstmxcsr */
        return writes(0, 0);
    case 0xc4: /* pinsrw */
        return reads(2, 0);
    case 0x14 ... 0x15:
    case 0x5b:
    case 0xc6:
        return reads(whole, 0);
    case 0x60 ... 0x6d:
    case 0x6f ... 0x76:
    case 0xd1 ... 0xd5:
    case 0xd8 ... 0xe5:
    case 0xe8 ... 0xfe:
        return reads(integers, 0);
    default:
        return reads(0, 0);
    }
}

static struct vector_flow of_map_0f38(const struct instruction *code, unsigned whole)
{
    unsigned opcode = code->opcode & 0xff, word = code->is_wide ? 8 : 4;
    switch (opcode) {
    case 0x18: /* broadcasts */
    case 0x58:
        return reads(4, 0);
    case 0x19:
    case 0x59:
        return reads(8, 0);
    case 0x2e ... 0x2f: /* under a mask */
    case 0x63:
    case 0x8a ... 0x8b:
    case 0x8e:
        return writes(0, 0);
    case 0x10 ... 0x15: /* narrowing, or else widening */
    case 0x20 ... 0x25:
    case 0x30 ... 0x35:
        return code->selector == 0xf3 ? writes(0, 0) : reads(0, 0);
    case 0x90 ... 0x93: /* gathers and scatters */
    case 0xa0 ... 0xa3:
        return (struct vector_flow){.stores = opcode >= 0xa0, .has_vector_index = true};
    case 0x96 ... 0x9f: /* fused multiplication */
    case 0xa6 ... 0xaf:
    case 0xb6 ... 0xbf:
        return reads(opcode % 2 && opcode % 16 >= 9 ? word : whole, 0);
    case 0xf0 ... 0xff: /* movbe, crc32, and bit manipulation: all on general registers */
        if (opcode == 0xf1 && code->selector != 0xf2)
            return writes(code->selector ? 2 : word, 0);
        return reads(code->vector_size ? word : 0,
                     bit_of(code->reg) |
                         (opcode == 0xf3 || opcode == 0xf6 ? bit_of(code->vex_register) : 0));
    default:
        return reads(0, 0);
    }
}

static struct vector_flow of_map_0f3a(const struct instruction *code)
{
    unsigned word = code->is_wide ? 8 : 4;
    switch (code->opcode & 0xff) {
    case 0x0a: /* roundss */
    case 0x21:
        return reads(4, 0);
    case 0x0b:
        return reads(8, 0);
    case 0x14: /* extractions */
        return writes(1, bit_of(code->direct));
    case 0x15:
        return writes(2, bit_of(code->direct));
    case 0x16 ... 0x17:
        return writes(word, bit_of(code->direct));
    case 0x19:
    case 0x1b:
    case 0x1d:
    case 0x39:
    case 0x3b:
        return writes(0, 0);
    case 0x20: /* insertions */
        return reads(1, 0);
    case 0x22:
        return reads(word, 0);
    case 0x60 ... 0x63: /* on strings */
        return reads(16, bit_of(RCX));
    case 0xf0: /* rorx */
        return reads(word, bit_of(code->reg));
    default:
        return reads(0, 0);
    }
}

struct vector_flow vector_flow_of(const struct instruction *instruction)
{
    unsigned whole = instruction->vector_size ? instruction->vector_size : 16;
    if (instruction->is_broadcast)
        whole = instruction->is_wide ? 8 : 4;
    switch (instruction->opcode % MAP_VECTOR & ~0xffU) {
    case 0:
        return of_x87(instruction);
    case MAP_0F:
        return of_map_0f(instruction, whole);
    case MAP_0F38:
        return of_map_0f38(instruction, whole);
    case MAP_0F3A:
        return of_map_0f3a(instruction);
    default:
        return writes(0, bit_of(instruction->reg) | bit_of(instruction->direct));
    }
}
