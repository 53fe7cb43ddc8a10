#include "backtracer/arch/arch.h"

#include <elf.h>
#include <errno.h>
#include <signal.h>
#include <string.h>
#include <ucontext.h>

#include "protocol/crash_context.h"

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

static uint64_t strip_signature(uint64_t address)
{
    return address;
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

/* With no link register, nothing tells a leaf's return address from a stale one. */
static bool is_in_leaf(struct page_cache *memory, const struct registers *registers)
{
    (void)memory;
    (void)registers;
    return false;
}

static const char *access_of(const struct wire_signal *signal)
{
    enum {
        PAGE_FAULT = 14,
        ERROR_WRITE = 1 << 1,
        ERROR_FETCH = 1 << 4
    };
    if (signal->code <= 0 || signal->code == SI_KERNEL || signal->trap != PAGE_FAULT ||
        (signal->number != SIGSEGV && signal->number != SIGBUS))
        return NULL;
    if (signal->trap_detail & ERROR_FETCH)
        return "execute";
    return signal->trap_detail & ERROR_WRITE ? "write" : "read";
}

static bool is_canonical(uint64_t address)
{
    return address >> 47 == 0 || address >> 47 == 0x1ffff;
}

enum {
    REX_B = 1,
    REX_X = 2,
    REX_R = 4,
    REX_W = 8,
    TWO_BYTE = 0x0f00,
    INSTRUCTION_MAX = 15
};

/* An instruction, read on the assumption that it has a ModRM byte. */
struct instruction {
    unsigned opcode; /* with TWO_BYTE for any of the extended maps */
    unsigned rex;
    unsigned reg;         /* the ModRM field that is a register or more of the opcode */
    unsigned base;        /* the ModRM field that is the operand's register */
    bool is_in_later_map; /* than the one that 0x0f alone opens */
    bool is_16_bit;
    bool in_memory;
    bool is_understood; /* whether `operand` is right */
    uint64_t operand;   /* its address, or the value of its register */
    size_t size;        /* without any immediate */
};

static const int by_encoding[] = {RAX, RCX, RDX, RBX, RSP, RBP, RSI, RDI,
                                  R8,  R9,  R10, R11, R12, R13, R14, R15};

/* Returns where the ModRM byte would be. */
static const unsigned char *decode_opcode(const unsigned char *code, struct instruction *decoded)
{
    static const char prefixes[] = "\x66\x67\x64\x65\x26\x2e\x36\x3e\xf0\xf2\xf3";
    for (int i = 0; i < INSTRUCTION_MAX && *code && strchr(prefixes, *code); i++, code++) {
        decoded->is_16_bit |= *code == 0x66;
        decoded->is_understood &= *code != 0x67 && *code != 0x64 && *code != 0x65;
    }
    if ((*code & 0xf0) == 0x40)
        decoded->rex = *code++;
    size_t escape_size = 0;
    if (*code == 0xc4 || *code == 0x62) { /* VEX and EVEX keep the REX bits inverted */
        decoded->rex = ~(unsigned)code[1] >> 5 & (REX_R | REX_X | REX_B);
        escape_size = *code == 0xc4 ? 3 : 4;
    } else if (*code == 0xc5 || *code == 0x0f) {
        escape_size = *code == 0xc5 || code[1] == 0x38 || code[1] == 0x3a ? 2 : 1;
    }
    decoded->is_in_later_map = escape_size > 1;
    decoded->opcode = code[escape_size] | (escape_size ? TWO_BYTE : 0);
    return code + escape_size + 1;
}

static struct instruction decode(struct page_cache *memory, const struct registers *registers)
{
    unsigned char bytes[2 * INSTRUCTION_MAX] = {0};
    for (size_t i = 0; i < INSTRUCTION_MAX; i++)
        page_cache_read(memory, registers->values[RIP] + i, &bytes[i], 1);
    struct instruction decoded = {.is_understood = true};
    const unsigned char *code = decode_opcode(bytes, &decoded);

    unsigned mode = *code >> 6;
    unsigned base = *code & 7;
    decoded.base = base;
    decoded.reg = *code++ >> 3 & 7;
    decoded.in_memory = mode != 3;
    bool has_sib = decoded.in_memory && base == 4;
    if (has_sib) {
        unsigned index = (*code >> 3 & 7) | (decoded.rex & REX_X ? 8 : 0);
        decoded.operand = index == 4 ? 0 : registers->values[by_encoding[index]] << (*code >> 6);
        base = *code++ & 7;
    }
    bool has_no_base = mode == 0 && base == 5;
    if (!has_no_base)
        decoded.operand += registers->values[by_encoding[base | (decoded.rex & REX_B ? 8 : 0)]];
    int32_t displacement = mode == 1 ? (int8_t)*code++ : 0;
    if (mode == 2 || has_no_base) {
        memcpy(&displacement, code, sizeof displacement);
        code += sizeof displacement;
    }
    decoded.size = (size_t)(code - bytes);
    decoded.operand += (uint64_t)(int64_t)displacement;
    if (has_no_base && !has_sib)
        decoded.operand += registers->values[RIP] + decoded.size;
    return decoded;
}

static bool read_operand(struct page_cache *memory, const struct instruction *decoded, size_t size,
                         uint64_t *value)
{
    *value = 0;
    if (decoded->in_memory)
        return decoded->is_understood && page_cache_read(memory, decoded->operand, value, size);
    memcpy(value, &decoded->operand, size);
    return true;
}

/* hlt, which musl crashes with, and port, interrupt, cache and counter instructions. */
static bool is_privileged(const struct instruction *decoded)
{
    static const char opcodes[] =
        "\x6c\x6d\x6e\x6f\xcd\xe4\xe5\xe6\xe7\xec\xed\xee\xef\xf4\xfa\xfb";
    static const char two_byte_opcodes[] = "\x06\x07\x08\x09\x30\x31\x32\x33\x35";
    char last = (char)decoded->opcode;
    return last && !decoded->is_in_later_map &&
           strchr(decoded->opcode & TWO_BYTE ? two_byte_opcodes : opcodes, last);
}

static enum protection_fault explain_protection_fault(struct page_cache *memory,
                                                      const struct registers *registers,
                                                      uint64_t *address)
{
    enum {
        RET = 0xc3,
        LEAVE = 0xc9,
        STRING_FIRST = 0xa4,
        STRING_LAST = 0xaf,
        CALL = 2,
        JUMP = 4
    };
    struct instruction decoded = decode(memory, registers);
    const uint64_t *values = registers->values;
    if (decoded.opcode == RET && page_cache_read_word(memory, values[RSP], address))
        return is_canonical(*address) ? PROTECTION_UNEXPLAINED : PROTECTION_WILD_RETURN;

    bool is_branch =
        decoded.opcode == CALL_INDIRECT && (decoded.reg == CALL || decoded.reg == JUMP);
    if (is_branch && read_operand(memory, &decoded, sizeof *address, address) &&
        !is_canonical(*address))
        return PROTECTION_WILD_JUMP;

    *address = decoded.in_memory && decoded.is_understood ? decoded.operand : 0;
    if (!is_canonical(values[RSP]) || decoded.opcode == LEAVE)
        *address = values[is_canonical(values[RSP]) ? RBP : RSP];
    else if (decoded.opcode >= STRING_FIRST && decoded.opcode <= STRING_LAST)
        *address = values[is_canonical(values[RDI]) ? RSI : RDI];
    else if (is_privileged(&decoded))
        return PROTECTION_PRIVILEGED;
    if (!is_canonical(*address))
        return PROTECTION_WILD_ACCESS;
    return (decoded.opcode & TWO_BYTE) && *address % 16 ? PROTECTION_MISALIGNED
                                                        : PROTECTION_UNEXPLAINED;
}

/* The CPU raises one exception for a divisor of zero and for a quotient that does not fit. */
static bool division_overflowed(struct page_cache *memory, const struct registers *registers)
{
    enum {
        DIVIDE_BYTE = 0xf6,
        DIVIDE_WORD = 0xf7
    };
    struct instruction decoded = decode(memory, registers);
    size_t size = decoded.rex & REX_W ? 8 : 4 >> decoded.is_16_bit;
    bool is_byte = decoded.opcode == DIVIDE_BYTE;
    /* Without REX, these four encodings are the second bytes of the first four registers. */
    if (is_byte && !decoded.in_memory && !decoded.rex && decoded.base >= 4)
        decoded.operand = registers->values[by_encoding[decoded.base - 4]] >> 8;
    uint64_t divisor;
    return (is_byte || decoded.opcode == DIVIDE_WORD) &&
           read_operand(memory, &decoded, is_byte ? 1 : size, &divisor) && divisor;
}

static bool is_planted_trap(struct page_cache *memory, uint64_t pc)
{
    struct instruction decoded = decode(memory, &(struct registers){.values[RIP] = pc});
    return decoded.opcode == (TWO_BYTE | 0x0b) ||
           decoded.opcode == (TWO_BYTE | 0xb9); /* ud2, ud1 */
}

static bool futex_arguments(struct page_cache *memory, const struct registers *registers,
                            uint64_t arguments[4])
{
    enum {
        SYSCALL = 0x050f,
        FUTEX = 202,
        RESTART_FIRST = 512,
        RESTART_LAST = 516
    };
    /* A call that will be restarted is rewound. One that was interrupted has lost its number. */
    const uint64_t *values = registers->values;
    uint64_t error = -values[RAX];
    bool was_interrupted = error == EINTR || (error >= RESTART_FIRST && error <= RESTART_LAST);
    uint16_t code;
    memcpy(arguments, (uint64_t[]){values[RDI], values[RSI], values[RDX], values[R10]},
           4 * sizeof *arguments);
    return (was_interrupted || values[RAX] == FUTEX) &&
           page_cache_read(memory, values[RIP] - (was_interrupted ? sizeof code : 0), &code,
                           sizeof code) &&
           code == SYSCALL;
}

/* The size of an instruction there that only sets up or undoes a frame, or 0. */
static size_t frame_keeping_size(struct page_cache *memory, uint64_t pc)
{
    static const char *const encodings[] = {
        "\xf3\x0f\x1e\xfa", /* endbr64 */
        "\x55",             /* push %rbp */
        "\x48\x89\xe5",     /* mov %rsp, %rbp */
        "\x48\x89\x7d\xf8", /* mov %rdi, -8(%rbp) */
        "\x5d",             /* pop %rbp */
    };
    for (size_t i = 0; i < COUNT_OF(encodings); i++) {
        char code[4];
        size_t size = strlen(encodings[i]);
        if (page_cache_read(memory, pc, code, size) && memcmp(code, encodings[i], size) == 0)
            return size;
    }
    return 0;
}

static bool evaluate_getter(struct page_cache *memory, uint64_t function, uint64_t object,
                            uint64_t *result)
{
    enum {
        STEPS_MAX = 12,
        LOAD = 0x8b,
        LOAD_ADDRESS = 0x8d,
        SET_EAX = 0xb8,
        RET = 0xc3
    };
    /* Every other register is zero, so what is loaded through one is unreadable. */
    struct registers state = {.values = {[RIP] = function, [RDI] = object}};
    uint64_t *rax = &state.values[RAX];
    for (int step = 0; step < STEPS_MAX; step++) {
        struct instruction decoded = decode(memory, &state);
        size_t size = frame_keeping_size(memory, state.values[RIP]);
        bool sets_rax =
            (decoded.rex & (REX_W | REX_R)) == REX_W && !decoded.reg && decoded.in_memory;
        if (size) {
            decoded.size = size;
        } else if (decoded.opcode == SET_EAX && !decoded.rex) {
            *rax = 0;
            decoded.size = 1 + sizeof(uint32_t);
            page_cache_read(memory, state.values[RIP] + 1, rax, sizeof(uint32_t));
        } else if (sets_rax && decoded.opcode == LOAD_ADDRESS) {
            *rax = decoded.operand;
        } else if (sets_rax && decoded.opcode == LOAD && decoded.operand == (uint64_t)-8) {
            *rax = object; /* back from -8(%rbp) */
        } else if (!sets_rax || decoded.opcode != LOAD ||
                   !read_operand(memory, &decoded, sizeof *rax, rax)) {
            *result = *rax;
            return decoded.opcode == RET && *rax;
        }
        state.values[RIP] += decoded.size;
    }
    return false;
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
    .code = &code_reader,
    .strip_signature = strip_signature,
    .follows_call = follows_call,
    .is_signal_return = is_signal_return,
    .leave_signal_frame = leave_signal_frame,
    .leave_entry = leave_entry,
    .is_in_leaf = is_in_leaf,
    .tls_table_offset = sizeof(uint64_t),
    .tls_offset_relocation = R_X86_64_TPOFF64,
    .call_arguments = {RDI, RSI, RDX, R10, R8, R9},
    .access_of = access_of,
    .is_canonical = is_canonical,
    .explain_protection_fault = explain_protection_fault,
    .division_overflowed = division_overflowed,
    .is_planted_trap = is_planted_trap,
    .futex_arguments = futex_arguments,
    .evaluate_getter = evaluate_getter,
};
