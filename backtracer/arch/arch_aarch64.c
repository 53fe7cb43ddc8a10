#include "backtracer/arch/arch.h"

#include <elf.h>
#include <signal.h>
#include <string.h>
#include <sys/syscall.h>
#include <ucontext.h>

#include "protocol/crash_context.h"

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

/* clang-format off */
#define X(number) {"x" #number, number}
static const struct register_name shown_registers[] = {
    X(0),  X(1),  X(2),  X(3),  X(4),  X(5),  X(6),  X(7),  X(8),  X(9),
    X(10), X(11), X(12), X(13), X(14), X(15), X(16), X(17), X(18), X(19),
    X(20), X(21), X(22), X(23), X(24), X(25), X(26), X(27), X(28),
    {"fp", FP}, {"lr", LR}, {"sp", SP}, {"pc", PC}, {"pstate", PSTATE},
};
/* clang-format on */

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

static bool is(struct form form, uint32_t code)
{
    return (code & form.mask) == form.bits;
}

static uint64_t field(uint64_t code, int lowest, int width)
{
    return code >> lowest & ((UINT64_C(1) << width) - 1);
}

static uint64_t signed_field(uint64_t code, int lowest, int width)
{
    uint64_t sign = UINT64_C(1) << (width - 1);
    return (field(code, lowest, width) ^ sign) - sign;
}

/* Zero, which is no instruction, if there is none to read. */
static uint32_t fetch(struct page_cache *memory, uint64_t address)
{
    uint32_t code;
    bool is_read =
        address % sizeof code == 0 && page_cache_read(memory, address, &code, sizeof code);
    return is_read ? code : 0;
}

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

static bool leave_signal_frame(struct page_cache *memory, struct registers *registers)
{
    uint64_t saved[PSTATE + 1];
    uint64_t frame = find_signal_frame(memory, registers);
    if (!page_cache_read(memory, saved_at(frame, X0), saved, sizeof saved))
        return false;
    for (int number = X0; number <= PSTATE; number++)
        registers_set(registers, number, saved[number]);
    return true;
}

/* A jump drops the top byte of its target. */
static bool has_just_returned(const struct registers *registers)
{
    return registers->values[PC] << 8 == registers->values[LR] << 8;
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

static bool is_canonical(uint64_t address)
{
    uint64_t extension = field(address, ADDRESS_BITS, KERNEL_HALF_BIT + 1 - ADDRESS_BITS);
    return extension == 0 || extension == 0xff;
}

static const char *access_of(const struct wire_signal *signal)
{
    enum {
        INSTRUCTION_ABORT = 0x20,
        DATA_ABORT = 0x24,
        SYNDROME_WRITE = 1 << 6,
        SYNDROME_CACHE_MAINTENANCE = 1 << 8
    };
    if (signal->code <= 0 || signal->code == SI_KERNEL ||
        (signal->number != SIGSEGV && signal->number != SIGBUS))
        return NULL;
    if (signal->trap == INSTRUCTION_ABORT)
        return "execute";
    /* The kernel blanks the details for an address outside the process's half. */
    if (signal->trap != DATA_ABORT || signal->address >> ADDRESS_BITS ||
        (signal->trap_detail & SYNDROME_CACHE_MAINTENANCE))
        return NULL;
    return signal->trap_detail & SYNDROME_WRITE ? "write" : "read";
}

/* A signature that does not match faults at once on newer CPUs, and spoils the address on others.
 */
static enum protection_fault explain_protection_fault(struct page_cache *memory,
                                                      const struct registers *registers,
                                                      uint64_t *address)
{
    *address = registers->values[PC];
    if (!is_canonical(*address))
        return has_just_returned(registers) ? PROTECTION_WILD_RETURN : PROTECTION_WILD_JUMP;
    uint32_t code = fetch(memory, *address);
    return is(AUTHENTICATE_LR, code) || is(RET_AUTHENTICATED, code) ? PROTECTION_WILD_RETURN
                                                                    : PROTECTION_UNEXPLAINED;
}

/* No integer division faults on this CPU. */
static bool division_overflowed(struct page_cache *memory, const struct registers *registers)
{
    (void)memory;
    (void)registers;
    return false;
}

/* udf #0 is what zeroed memory reads as. Compilers mostly plant brk, which raises SIGTRAP. */
static bool is_planted_trap(struct page_cache *memory, uint64_t pc)
{
    uint32_t code = fetch(memory, pc);
    return code && is(UDF, code);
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

/* As far as a getter uses them. Those that it has not set are zero, and so point at nothing. */
struct getter_state {
    uint64_t x[SP + 1];
    uint64_t spilled; /* unoptimised code keeps the object on its stack */
};

static bool run_getter_instruction(struct page_cache *memory, struct getter_state *state,
                                   uint64_t pc, uint32_t code)
{
    uint64_t *operand = &state->x[field(code, 0, 5)];
    uint64_t base = field(code, 5, 5);
    uint64_t immediate = field(code, 10, 12);
    if (is(ADR_OR_ADRP, code)) {
        int shift = code >> 31 ? 12 : 0; /* adrp counts in 4 KiB, whatever the page size */
        *operand = ((pc >> shift) + (signed_field(code, 5, 19) << 2 | field(code, 29, 2))) << shift;
    } else if (is(ADD_IMMEDIATE, code)) {
        *operand = state->x[base] + (immediate << 12 * field(code, 22, 1));
    } else if (is(STR_IMMEDIATE, code) && base == SP) {
        state->spilled = *operand;
    } else if (is(LDR_IMMEDIATE, code) && base == SP) {
        *operand = state->spilled;
    } else if (is(LDR_IMMEDIATE, code)) {
        return page_cache_read_word(memory, state->x[base] + immediate * sizeof *operand, operand);
    } else {
        return is(HINT, code) || is(SUB_FROM_SP, code);
    }
    return true;
}

static bool evaluate_getter(struct page_cache *memory, uint64_t function, uint64_t object,
                            uint64_t *result)
{
    enum {
        SIZE_LIMIT = 12 * INSTRUCTION_SIZE
    };
    struct getter_state state = {.x[X0] = object};
    for (uint64_t pc = function; pc - function < SIZE_LIMIT; pc += INSTRUCTION_SIZE) {
        uint32_t code = fetch(memory, pc);
        if (!run_getter_instruction(memory, &state, pc, code)) {
            *result = state.x[X0];
            return is(RET, code) && *result;
        }
    }
    return false;
}

const struct arch arch = {
    .name = "aarch64",
    .elf_machine = EM_AARCH64,
    .pc = PC,
    .sp = SP,
    .fp = FP,
    .preserved = REGISTER_BIT(FP + 1) - REGISTER_BIT(X19),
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
    .access_of = access_of,
    .is_canonical = is_canonical,
    .explain_protection_fault = explain_protection_fault,
    .division_overflowed = division_overflowed,
    .is_planted_trap = is_planted_trap,
    .futex_arguments = futex_arguments,
    .evaluate_getter = evaluate_getter,
};
