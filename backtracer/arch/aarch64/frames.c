/* Registers, calls, signal frames and system calls, and the table that gathers the folder. */
#include <elf.h>
#include <signal.h>
#include <stddef.h>
#include <string.h>
#include <ucontext.h>

#include "backtracer/arch/aarch64/decode.h"
#include "backtracer/arch/arch.h"

/* clang-format off */
#define X(number) {"x" #number, number}
static const struct register_name shown_registers[] = {
    X(0),  X(1),  X(2),  X(3),  X(4),  X(5),  X(6),  X(7),  X(8),  X(9),
    X(10), X(11), X(12), X(13), X(14), X(15), X(16), X(17), X(18), X(19),
    X(20), X(21), X(22), X(23), X(24), X(25), X(26), X(27), X(28),
    {"fp", FP}, {"lr", LR}, {"sp", SP}, {"pc", PC}, {"pstate", PSTATE},
};
/* clang-format on */

/* The size of a signature depends on the kernel, which is the target's too. So the CPU is asked. */
static uint64_t strip_signature(uint64_t address)
{
    register uint64_t mask __asm__("x30") = (UINT64_C(1) << KERNEL_HALF_BIT) - 1;
    __asm__("hint #7" : "+r"(mask)); /* xpaclri, or a nop where nothing is signed */
    return address & mask;
}

static bool is_call(uint32_t code)
{
    return is(BL, code) || is(BLR, code);
}

static bool follows_call(struct page_cache *memory, uint64_t address)
{
    return is_call(fetch(memory, address - INSTRUCTION_SIZE));
}

static bool is_signal_return(struct page_cache *memory, uint64_t address)
{
    return is(MOV_X8_SIGRETURN, fetch(memory, address)) &&
           is(SVC, fetch(memory, address + INSTRUCTION_SIZE));
}

/* Where the frame at `sp` has a register. They are in DWARF's order. */
static uint64_t saved_at(uint64_t sp, int number)
{
    return sp + sizeof(siginfo_t) + offsetof(ucontext_t, uc_mcontext.regs) +
           (uint64_t)number * sizeof(uint64_t);
}

/*
 * After a step by frame pointer, sp is only a lower bound. But fp then points above the signal
 * frame, at the kernel's copy of the fp and lr that are in it.
 */
static uint64_t find_signal_frame(struct page_cache *memory, const struct registers *registers)
{
    enum {
        REACH = 64 * 1024
    };
    uint64_t sp = registers->values[SP];
    uint64_t fp = registers->values[FP];
    uint64_t copy[2], saved[2];
    if (!registers_has(registers, FP) || !page_cache_read(memory, fp, copy, sizeof copy))
        return sp;
    for (uint64_t at = sp; at - sp < REACH && saved_at(at, FP) < fp; at += STACK_ALIGNMENT) {
        if (!page_cache_read(memory, saved_at(at, FP), saved, sizeof saved))
            break;
        if (memcmp(copy, saved, sizeof saved) == 0)
            return at;
    }
    return sp;
}

static uint64_t read_syndrome(struct page_cache *memory, uint64_t frame)
{
    uint64_t start = frame + sizeof(siginfo_t) + offsetof(ucontext_t, uc_mcontext.__reserved);
    struct esr_context record;
    for (uint64_t at = start;
         at - start < sizeof((mcontext_t){0}.__reserved) &&
         page_cache_read(memory, at, &record, sizeof record) && record.head.size;
         at += record.head.size) {
        if (record.head.magic == ESR_MAGIC)
            return record.esr;
    }
    return 0;
}

static bool leave_signal_frame(struct page_cache *memory, struct registers *registers,
                               struct signal_info *signal)
{
    uint64_t saved[PSTATE + 1];
    uint64_t frame = find_signal_frame(memory, registers);
    if (!page_cache_read(memory, saved_at(frame, X0), saved, sizeof saved))
        return false;
    for (int number = X0; number <= PSTATE; number++)
        registers_set(registers, number, saved[number]);
    *signal = fault_read_siginfo(memory, frame);
    signal->trap_detail = read_syndrome(memory, frame);
    signal->trap = signal->trap_detail >> 26 & 0x3f;
    /* The kernel leaves the tag on for a handler that asked for it. */
    if (signal->address != saved[PC] && !(signal->address >> 55 & 1))
        signal->address &= (UINT64_C(1) << 55) - 1;
    return true;
}

static bool leave_entry(struct page_cache *memory, struct registers *registers)
{
    (void)memory;
    if (!registers_has(registers, LR) || has_just_returned(registers))
        return false;
    registers->values[PC] = strip_signature(registers->values[LR]);
    registers->known &= ~REGISTER_BIT(LR);
    return true;
}

/*
 * Once a function has made a call, lr points into that function itself. So lr is the way out if it
 * is far off, or if its call leads here through code that neither calls nor makes a frame record.
 */
static bool is_in_leaf(struct page_cache *memory, const struct registers *registers)
{
    enum {
        LEAF_SIZE_MAX = 4096,
        FUNCTION_SIZE_MAX = 1 << 20
    };
    uint64_t pc = registers->values[PC];
    uint64_t site = strip_signature(registers->values[LR]) - INSTRUCTION_SIZE;
    uint32_t call = fetch(memory, site);
    if (!registers_has(registers, LR) || !is_call(call))
        return false;
    uint64_t saved_lr;
    if (MAX(pc, site) - MIN(pc, site) > FUNCTION_SIZE_MAX)
        return !page_cache_read_word(memory, registers->values[FP] + sizeof saved_lr, &saved_lr) ||
               saved_lr != registers->values[LR];

    uint64_t at = is(BL, call) ? site + signed_field(call, 0, 26) * INSTRUCTION_SIZE
                               : registers->values[field(call, 5, 5)];
    for (; at < pc && pc - at < LEAF_SIZE_MAX; at += INSTRUCTION_SIZE) {
        uint32_t code = fetch(memory, at);
        if (is_call(code) || is(SET_FP, code))
            return false;
    }
    return at == pc;
}

/* A call that will be restarted is rewound. One that was interrupted has lost its first argument.
 */
static bool futex_arguments(struct page_cache *memory, const struct registers *registers,
                            uint64_t arguments[4])
{
    memcpy(arguments, &registers->values[X0], 4 * sizeof *arguments);
    /* A timed wait that has been stopped before goes on under another number. */
    uint64_t number = registers->values[X8];
    return (number == SYS_futex || number == SYS_restart_syscall) &&
           is(SVC, fetch(memory, registers->values[PC]));
}

const struct arch arch = {
    .name = "aarch64",
    .elf_machine = EM_AARCH64,
    .pc = PC,
    .sp = SP,
    .fp = FP,
    .preserved = REGISTER_BIT(FP + 1) - REGISTER_BIT(X19),
    .scratch = REGISTER_BIT(X19) - 1,
    .shown_registers = shown_registers,
    .shown_register_count = COUNT_OF(shown_registers),
    .strip_signature = strip_signature,
    .follows_call = follows_call,
    .is_signal_return = is_signal_return,
    .leave_signal_frame = leave_signal_frame,
    .leave_entry = leave_entry,
    .is_in_leaf = is_in_leaf,
    .guesses_lose_sp = true,
    .tls_table_offset = 0,
    .tls_offset_relocation = R_AARCH64_TLS_TPREL,
    .call_arguments = {X0, X0 + 1, X0 + 2, X0 + 3, X0 + 4, X0 + 5},
    .futex_arguments = futex_arguments,
};
