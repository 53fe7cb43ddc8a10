#include "backtracer/unwind/arch.h"

#include <elf.h>
#include <string.h>
#include <ucontext.h>

enum dwarf_register {
    RAX,
    RDX,
    RCX,
    RBX,
    RSI,
    RDI,
    RBP,
    RSP,
    R8,
    R9,
    R10,
    R11,
    R12,
    R13,
    R14,
    R15,
    RIP,
    RFLAGS
};

enum {
    CALL_DIRECT = 0xe8,
    CALL_DIRECT_SIZE = 5,
    CALL_INDIRECT = 0xff,
    CALL_SIZE_MAX = 7
};

static const struct register_name shown_registers[] = {
    {"rax", RAX}, {"rbx", RBX}, {"rcx", RCX}, {"rdx", RDX}, {"rsi", RSI}, {"rdi", RDI},
    {"rbp", RBP}, {"rsp", RSP}, {"r8", R8},   {"r9", R9},   {"r10", R10}, {"r11", R11},
    {"r12", R12}, {"r13", R13}, {"r14", R14}, {"r15", R15}, {"rip", RIP}, {"rflags", RFLAGS},
};

/* The size of `ff /2` with this ModRM and SIB byte, or 0 if that is another instruction. */
static size_t indirect_call_size(unsigned modrm, unsigned sib)
{
    unsigned mode = modrm >> 6;
    unsigned base = modrm & 7;
    if ((modrm >> 3 & 7) != 2)
        return 0;
    if (mode == 3)
        return 2;
    bool has_sib = base == 4;
    bool has_no_base = mode == 0 && (has_sib ? sib & 7 : base) == 5;
    size_t displacement = mode == 2 || has_no_base ? 4 : mode;
    return 2 + has_sib + displacement;
}

static bool follows_call(struct page_cache *memory, uint64_t address)
{
    unsigned char code[CALL_SIZE_MAX + 1] = {0};
    if (!page_cache_read(memory, address - CALL_SIZE_MAX, code, CALL_SIZE_MAX))
        return false;
    for (size_t size = 2; size <= CALL_SIZE_MAX; size++) {
        const unsigned char *start = code + CALL_SIZE_MAX - size;
        if (start[0] == CALL_INDIRECT && indirect_call_size(start[1], start[2]) == size)
            return true;
    }
    return code[CALL_SIZE_MAX - CALL_DIRECT_SIZE] == CALL_DIRECT;
}

static bool is_signal_return(struct page_cache *memory, uint64_t address)
{
    /* mov $__NR_rt_sigreturn, %rax; syscall */
    static const unsigned char trampoline[] = {0x48, 0xc7, 0xc0, 15, 0, 0, 0, 0x0f, 0x05};
    unsigned char code[sizeof trampoline];
    return page_cache_read(memory, address, code, sizeof code) &&
           memcmp(code, trampoline, sizeof code) == 0;
}

static bool leave_signal_frame(struct page_cache *memory, struct registers *registers)
{
    static const int saved_as[] = {
        [RAX] = REG_RAX, [RDX] = REG_RDX, [RCX] = REG_RCX,    [RBX] = REG_RBX, [RSI] = REG_RSI,
        [RDI] = REG_RDI, [RBP] = REG_RBP, [RSP] = REG_RSP,    [R8] = REG_R8,   [R9] = REG_R9,
        [R10] = REG_R10, [R11] = REG_R11, [R12] = REG_R12,    [R13] = REG_R13, [R14] = REG_R14,
        [R15] = REG_R15, [RIP] = REG_RIP, [RFLAGS] = REG_EFL,
    };
    gregset_t saved;
    uint64_t address = registers->values[RSP] + offsetof(ucontext_t, uc_mcontext.gregs);
    if (!page_cache_read(memory, address, saved, sizeof saved))
        return false;
    for (int number = 0; number < (int)COUNT_OF(saved_as); number++)
        registers_set(registers, number, (uint64_t)saved[saved_as[number]]);
    return true;
}

static bool leave_entry(struct page_cache *memory, struct registers *registers)
{
    if (!page_cache_read_word(memory, registers->values[RSP], &registers->values[RIP]))
        return false;
    registers->values[RSP] += sizeof(uint64_t);
    return true;
}

const struct arch arch = {
    .name = "x86_64",
    .elf_machine = EM_X86_64,
    .pc = RIP,
    .sp = RSP,
    .fp = RBP,
    .preserved = REGISTER_BIT(RBX) | REGISTER_BIT(RBP) | REGISTER_BIT(R12) | REGISTER_BIT(R13) |
                 REGISTER_BIT(R14) | REGISTER_BIT(R15),
    .shown_registers = shown_registers,
    .shown_register_count = COUNT_OF(shown_registers),
    .follows_call = follows_call,
    .is_signal_return = is_signal_return,
    .leave_signal_frame = leave_signal_frame,
    .leave_entry = leave_entry,
};
