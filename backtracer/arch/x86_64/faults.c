/* What a fault means, from the signal and the instruction that raised it. */
#include <signal.h>

#include "backtracer/arch/fault.h"
#include "backtracer/arch/x86_64/decode.h"

enum access fault_access(const struct signal_info *signal)
{
    enum {
        PAGE_FAULT = 14,
        ERROR_WRITE = 1 << 1,
        ERROR_FETCH = 1 << 4
    };
    if (signal->access)
        return signal->access;
    if (signal->code <= 0 || signal->code == SI_KERNEL || signal->trap != PAGE_FAULT ||
        (signal->number != SIGSEGV && signal->number != SIGBUS))
        return ACCESS_UNKNOWN;
    if (signal->trap_detail & ERROR_FETCH)
        return ACCESS_EXECUTE;
    return signal->trap_detail & ERROR_WRITE ? ACCESS_WRITE : ACCESS_READ;
}

bool fault_is_canonical(uint64_t address)
{
    return address >> 47 == 0 || address >> 47 == 0x1ffff;
}

enum protection_fault fault_explain_protection(struct page_cache *memory,
                                               const struct registers *registers, uint64_t *address)
{
    enum {
        RET = 0xc3,
        LEAVE = 0xc9,
        STRING_FIRST = 0xa4,
        STRING_LAST = 0xaf
    };
    const uint64_t *values = registers->values;
    struct instruction code = decode_at(memory, values[RIP]);
    if (code.opcode == RET && page_cache_read_word(memory, values[RSP], address))
        return fault_is_canonical(*address) ? PROTECTION_UNEXPLAINED : PROTECTION_WILD_RETURN;
    if ((decode_is_indirect(&code, INDIRECT_CALL) || decode_is_indirect(&code, INDIRECT_JUMP)) &&
        decode_operand_value(memory, &code, registers, sizeof *address, address) &&
        !fault_is_canonical(*address))
        return PROTECTION_WILD_JUMP;

    if (!decode_operand_address(&code, registers, address))
        *address = 0;
    if (!fault_is_canonical(values[RSP]) || code.opcode == LEAVE)
        *address = values[fault_is_canonical(values[RSP]) ? RBP : RSP];
    else if (code.opcode >= STRING_FIRST && code.opcode <= STRING_LAST)
        *address = values[fault_is_canonical(values[RDI]) ? RSI : RDI];
    else if (code.is_privileged) /* such as hlt, which musl crashes with */
        return PROTECTION_PRIVILEGED;
    if (!fault_is_canonical(*address))
        return PROTECTION_WILD_ACCESS;
    return code.opcode >= MAP_0F && *address % 16 ? PROTECTION_MISALIGNED : PROTECTION_UNEXPLAINED;
}

/* The CPU raises one exception for a divisor of zero and for a quotient that does not fit. */
bool fault_division_overflowed(struct page_cache *memory, const struct registers *registers)
{
    enum {
        DIVIDE_BYTE = 0xf6,
        DIVIDE_WORD = 0xf7
    };
    struct instruction code = decode_at(memory, registers->values[RIP]);
    size_t size = code.prefixes & PREFIX_OPERAND_64 ? 8 : code.prefixes & PREFIX_OPERAND_16 ? 2 : 4;
    bool is_byte = code.opcode == DIVIDE_BYTE;
    uint64_t divisor;
    return (is_byte || code.opcode == DIVIDE_WORD) &&
           decode_operand_value(memory, &code, registers, is_byte ? 1 : size, &divisor) && divisor;
}

bool fault_is_planted_trap(struct page_cache *memory, uint64_t pc)
{
    unsigned opcode = decode_at(memory, pc).opcode;
    return opcode == MAP_0F + 0x0b || opcode == MAP_0F + 0xb9; /* ud2, ud1 */
}

void fault_rewind_trap(struct page_cache *memory, const struct signal_info *signal,
                       struct registers *registers)
{
    enum {
        INT3 = 0xcc,
        INT = 0xcd,
        INT1 = 0xf1
    };
    unsigned char before[2];
    uint64_t *pc = &registers->values[RIP];
    if (signal->number != SIGTRAP || (signal->code != SI_KERNEL && signal->code != TRAP_BRKPT) ||
        !page_cache_read(memory, *pc - 1, &before[1], 1))
        return;
    if (before[1] == INT3 || before[1] == INT1)
        *pc -= 1;
    else if (before[1] == 3 && page_cache_read(memory, *pc - 2, before, 1) && before[0] == INT)
        *pc -= 2;
}

/* The CPU sets the resume flag for a fault, and hardly ever for an interrupt. */
bool fault_is_evident(const struct registers *registers)
{
    return registers->values[RFLAGS] >> 16 & 1;
}
