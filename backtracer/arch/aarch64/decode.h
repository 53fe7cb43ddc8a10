/* arm64 instructions: each is one word, known by some of its bits, with fields in the rest. */
#pragma once

#include <sys/syscall.h>

#include "backtracer/arch/registers.h"
#include "backtracer/base/page_cache.h"

enum dwarf_register {
    X0 = 0,
    X8 = 8,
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
