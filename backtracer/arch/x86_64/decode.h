/*
 * One x86-64 instruction, taken apart. The decoder knows how each is laid out, and leaves what it
 * does to those who ask. Any bytes are safe to decode.
 */
#pragma once

#include "backtracer/arch/registers.h"
#include "backtracer/base/page_cache.h"

/* By DWARF number. */
/* clang-format off */
enum {
    NO_REGISTER = -1,
    RAX, RDX, RCX, RBX, RSI, RDI, RBP, RSP, R8, R9, R10, R11, R12, R13, R14, R15, RIP, RFLAGS
};
/* clang-format on */

/* An opcode is its last byte plus its map, as in MAP_0F + 0x05 for syscall. */
enum {
    MAP_0F = 0x100,
    MAP_0F38 = 0x200,
    MAP_0F3A = 0x300,
    MAP_VECTOR = 0x800, /* added to the map that a VEX or EVEX prefix names */
};

enum prefix {
    PREFIX_OPERAND_16 = 1 << 0,
    PREFIX_ADDRESS_32 = 1 << 1,
    PREFIX_FS_OR_GS = 1 << 2,
    PREFIX_OTHER = 1 << 3, /* lock, rep, or a segment that counts for nothing */
    PREFIX_REX = 1 << 4,
    PREFIX_OPERAND_64 = 1 << 5, /* REX.W */
};

/* base + index * scale + displacement. A base of RIP stands for the end of the instruction. */
struct memory_operand {
    int base, index;
    unsigned scale;
    uint64_t displacement; /* see is_displacement_scaled */
};

/* A register that it does not name is NO_REGISTER. Each is taken for a whole, general one. */
struct instruction {
    size_t size; /* 0, like the opcode, if it is unreadable or no instruction */
    unsigned prefixes;
    unsigned opcode;
    bool is_privileged;
    bool is_unusual; /* compilers have next to no use for it */

    unsigned extension; /* ModRM's reg field, as more of the opcode */
    int reg;            /* the same field as a register, or the register in the opcode's low bits */
    int direct;         /* ModRM's other operand, unless that is in memory */
    bool in_memory;
    struct memory_operand memory;
    uint64_t immediate; /* extended by its sign */

    uint8_t selector;    /* 0x66, 0xf2, 0xf3 or 0, which picks among the operations of an opcode */
    uint8_t vector_size; /* 0 without VEX or EVEX, which give the rest too */
    int vex_register;
    bool is_wide; /* the W bit of any prefix */
    bool is_broadcast;
    bool is_displacement_scaled; /* by the size of the operand */
};

struct instruction decode_bytes(const unsigned char *bytes, size_t size);
struct instruction decode_at(struct page_cache *memory, uint64_t pc);

/* The extensions of opcode 0xff. */
enum indirect {
    INDIRECT_CALL = 2,
    INDIRECT_JUMP = 4,
    INDIRECT_PUSH = 6
};

static inline bool decode_is_indirect(const struct instruction *instruction, enum indirect which)
{
    return instruction->opcode == 0xff && instruction->extension == which;
}

/* Where the operand of the instruction at RIP is. False if not in memory, or in a segment. */
bool decode_operand_address(const struct instruction *instruction,
                            const struct registers *registers, uint64_t *address);

/* Up to 8 bytes of that operand, from memory or from its register. */
bool decode_operand_value(struct page_cache *memory, const struct instruction *instruction,
                          const struct registers *registers, size_t size, uint64_t *value);
