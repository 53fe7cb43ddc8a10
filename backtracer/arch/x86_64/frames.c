/* Registers, calls, signal frames and system calls, and the table that gathers the folder. */
#include <elf.h>
#include <errno.h>
#include <stddef.h>
#include <string.h>
#include <ucontext.h>

#include "backtracer/arch/arch.h"
#include "backtracer/arch/x86_64/decode.h"

static const struct register_name shown_registers[] = {
    {"rax", RAX}, {"rbx", RBX}, {"rcx", RCX}, {"rdx", RDX}, {"rsi", RSI}, {"rdi", RDI},
    {"rbp", RBP}, {"rsp", RSP}, {"r8", R8},   {"r9", R9},   {"r10", R10}, {"r11", R11},
    {"r12", R12}, {"r13", R13}, {"r14", R14}, {"r15", R15}, {"rip", RIP}, {"rflags", RFLAGS},
};

static uint64_t strip_signature(uint64_t address)
{
    return address;
}

static bool follows_call(struct page_cache *memory, uint64_t address)
{
    enum {
        CALL_SIZE_MAX = 7 /* after any prefixes */
    };
    /* This is asked of every frame, and most calls are direct. */
    unsigned char direct[5];
    if (page_cache_read(memory, address - sizeof direct, direct, sizeof direct) && *direct == 0xe8)
        return true;
    for (size_t size = 2; size <= CALL_SIZE_MAX; size++) {
        unsigned char opcode;
        if (!page_cache_read(memory, address - size, &opcode, 1) || opcode != 0xff)
            continue;
        struct instruction call = decode_at(memory, address - size);
        if (call.size == size && decode_is_indirect(&call, INDIRECT_CALL))
            return true;
    }
    return false;
}

static bool is_signal_return(struct page_cache *memory, uint64_t address)
{
    /* mov $__NR_rt_sigreturn, %rax; syscall */
    static const unsigned char trampoline[] = {0x48, 0xc7, 0xc0, 15, 0, 0, 0, 0x0f, 0x05};
    unsigned char code[sizeof trampoline];
    return page_cache_read(memory, address, code, sizeof code) &&
           memcmp(code, trampoline, sizeof code) == 0;
}

static bool leave_signal_frame(struct page_cache *memory, struct registers *registers,
                               struct signal_info *signal)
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
    /* The kernel's ucontext_t ends with a mask of one word, and the siginfo follows. */
    *signal = fault_read_siginfo(memory, registers->values[RSP] + offsetof(ucontext_t, uc_sigmask) +
                                             sizeof(uint64_t));
    signal->trap = (uint64_t)saved[REG_TRAPNO];
    signal->trap_detail = (uint64_t)saved[REG_ERR];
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

static bool futex_arguments(struct page_cache *memory, const struct registers *registers,
                            uint64_t arguments[4])
{
    enum {
        SYSCALL = MAP_0F + 0x05,
        SYSCALL_SIZE = 2,
        FUTEX = 202,
        RESTART_FIRST = 512,
        RESTART_LAST = 516
    };
    /* A call that will be restarted is rewound. One that was interrupted has lost its number. */
    const uint64_t *values = registers->values;
    uint64_t error = -values[RAX];
    bool was_interrupted = error == EINTR || (error >= RESTART_FIRST && error <= RESTART_LAST);
    memcpy(arguments, (uint64_t[]){values[RDI], values[RSI], values[RDX], values[R10]},
           4 * sizeof *arguments);
    return (was_interrupted || values[RAX] == FUTEX) &&
           decode_at(memory, values[RIP] - (was_interrupted ? SYSCALL_SIZE : 0)).opcode == SYSCALL;
}

const struct arch arch = {
    .name = "x86_64",
    .elf_machine = EM_X86_64,
    .pc = RIP,
    .sp = RSP,
    .fp = RBP,
    .preserved = REGISTER_BIT(RBX) | REGISTER_BIT(RBP) | REGISTER_BIT(R12) | REGISTER_BIT(R13) |
                 REGISTER_BIT(R14) | REGISTER_BIT(R15),
    .scratch = REGISTER_BIT(RAX) | REGISTER_BIT(RDX) | REGISTER_BIT(RCX) | REGISTER_BIT(RSI) |
               REGISTER_BIT(RDI) | (REGISTER_BIT(R12) - REGISTER_BIT(R8)),
    .shown_registers = shown_registers,
    .shown_register_count = COUNT_OF(shown_registers),
    .code = &code_reader,
    .strip_signature = strip_signature,
    .follows_call = follows_call,
    .is_signal_return = is_signal_return,
    .leave_signal_frame = leave_signal_frame,
    .leave_entry = leave_entry,
    .tls_table_offset = sizeof(uint64_t),
    .tls_offset_relocation = R_X86_64_TPOFF64,
    .call_arguments = {RDI, RSI, RDX, R10, R8, R9},
    .futex_arguments = futex_arguments,
};
