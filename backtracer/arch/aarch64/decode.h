/* arm64 instructions: each is one word, known by some of its bits, with fields in the rest. */
#pragma once

#include <sys/syscall.h>

#include "backtracer/arch/registers.h"
#include "backtracer/base/page_cache.h"

enum dwarf_register {
    X0 = 0,
    X8 = 8,
    X17 = 17,
    X19 = 19,
    FP = 29,
    LR = 30,
    SP = 31,
    PC = 32,
    PSTATE = 33
};

enum {
    INSTRUCTION_SIZE = 4,
    STACK_ALIGNMENT = 16,
    /* A process gets more only by asking mmap for it. */
    ADDRESS_BITS = 48,
    KERNEL_HALF_BIT = 55,
};

/* An instruction is of this form if it has these bits under the mask. */
struct form {
    uint32_t mask, bits;
};

static const struct form ADD_IMMEDIATE = {0xff800000, 0x91000000};
static const struct form ADR_OR_ADRP = {0x1f000000, 0x10000000};
static const struct form AUTHENTICATE_LR = {0xffffffbf, 0xd50323bf}; /* autiasp, autibsp */
static const struct form BL = {0xfc000000, 0x94000000};
static const struct form BLR = {0xfefff000, 0xd63f0000};  /* also those that authenticate */
static const struct form HINT = {0xfffff01f, 0xd503201f}; /* nop, bti, paciasp and the like */
static const struct form LDR_IMMEDIATE = {0xffc00000, 0xf9400000};
static const struct form MOV_X8_SIGRETURN = {0xffffffff, 0xd2800008 | SYS_rt_sigreturn << 5};
static const struct form RET = {0xffffffff, 0xd65f03c0};
static const struct form RET_AUTHENTICATED = {0xfffffbff, 0xd65f0bff};
static const struct form SET_FP = {0xff8003ff, 0x910003fd}; /* add fp, sp, #N */
static const struct form STR_IMMEDIATE = {0xffc00000, 0xf9000000};
static const struct form SUB_FROM_SP = {0xff8003ff, 0xd10003ff};
static const struct form SVC = {0xffffffff, 0xd4000001};
static const struct form UDF = {0xffff0000, 0};

/* Whole classes, in which fields tell the instructions apart. */
static const struct form ADD_SUB_EXTENDED = {0x1fe00000, 0x0b200000};
static const struct form ADD_SUB_IMMEDIATE = {0x1f800000, 0x11000000};
static const struct form ADD_SUB_SHIFTED = {0x1f200000, 0x0b000000};
static const struct form ATOMIC = {0x3f200c00, 0x38200000};
static const struct form B_OR_BL = {0x7c000000, 0x14000000};
static const struct form BARRIER = {0xfffff01f, 0xd503301f};
static const struct form BITFIELD = {0x1f800000, 0x13000000};
static const struct form BR = {0xfefff000, 0xd61f0000}; /* also those that authenticate */
static const struct form BRANCH_ON_BIT = {0x7e000000, 0x36000000};
static const struct form BRANCH_ON_FLAGS = {0xff000000, 0x54000000};
static const struct form BRANCH_ON_ZERO = {0x7e000000, 0x34000000};
static const struct form BRK = {0xffe0001f, 0xd4200000};
static const struct form CONDITIONAL_COMPARE = {0x1fe00000, 0x1a400000};
static const struct form DATA_IMMEDIATE = {0x1c000000, 0x10000000};
static const struct form DATA_REGISTER = {0x0e000000, 0x0a000000};
static const struct form DATA_VECTOR = {0x0e000000, 0x0e000000}; /* and floating point */
static const struct form EXCLUSIVE_OR_ORDERED = {0x3f000000, 0x08000000};
static const struct form FLOAT_TO_FIXED = {0x7f3e0000, 0x1e180000};
static const struct form FLOAT_WITH_INTEGER = {0x7f20fc00, 0x1e200000};
static const struct form LOAD_LITERAL = {0x3b000000, 0x18000000};
static const struct form LOAD_STORE_INDEXED = {0x3b200c00, 0x38200800};
static const struct form LOAD_STORE_PAIR = {0x3a000000, 0x28000000};
static const struct form LOAD_STORE_SCALED = {0x3b000000, 0x39000000};
static const struct form LOAD_STORE_UNSCALED = {0x3b200000, 0x38000000};
static const struct form LOAD_STORE_UNSCALED_ORDERED = {0x3f200c00, 0x19000000};
static const struct form LOAD_STORE_VECTORS = {0xbe000000, 0x0c000000};
static const struct form LOGICAL_IMMEDIATE = {0x1f800000, 0x12000000};
static const struct form MADD = {0x7fe00000, 0x1b000000}; /* also msub and mul */
static const struct form MADD_LONG = {0xff600000, 0x9b200000};
static const struct form MOV_FROM_VECTOR = {0xbfe0ec00, 0x0e002c00}; /* smov, umov */
static const struct form MOV_REGISTER = {0x7fe0ffe0, 0x2a0003e0};
static const struct form MOV_WIDE = {0x1f800000, 0x12800000};
static const struct form MRS = {0xfff00000, 0xd5300000};
static const struct form MSR = {0xfff00000, 0xd5100000};

static inline bool is(struct form form, uint32_t code)
{
    return (code & form.mask) == form.bits;
}

static inline uint64_t field(uint64_t code, int lowest, int width)
{
    return code >> lowest & ((UINT64_C(1) << width) - 1);
}

static inline uint64_t signed_field(uint64_t code, int lowest, int width)
{
    uint64_t sign = UINT64_C(1) << (width - 1);
    return (field(code, lowest, width) ^ sign) - sign;
}

/* What an ADR_OR_ADRP at `pc` yields. adrp counts in 4 KiB, whatever the page size. */
static inline uint64_t relative_address(uint32_t code, uint64_t pc)
{
    int shift = code >> 31 ? 12 : 0;
    return ((pc >> shift) + (signed_field(code, 5, 19) << 2 | field(code, 29, 2))) << shift;
}

/* Zero, which is no instruction, if there is none to read. */
static inline uint32_t fetch(struct page_cache *memory, uint64_t address)
{
    uint32_t code;
    bool is_read =
        address % sizeof code == 0 && page_cache_read(memory, address, &code, sizeof code);
    return is_read ? code : 0;
}

/* A jump drops the top byte of its target. */
static inline bool has_just_returned(const struct registers *registers)
{
    return registers->values[PC] << 8 == registers->values[LR] << 8;
}
