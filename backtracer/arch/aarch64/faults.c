/* What a fault means, from the signal and the instruction that raised it. */
#include <signal.h>

#include "backtracer/arch/aarch64/decode.h"
#include "backtracer/arch/fault.h"

bool fault_is_canonical(uint64_t address)
{
    uint64_t extension = field(address, ADDRESS_BITS, KERNEL_HALF_BIT + 1 - ADDRESS_BITS);
    return extension == 0 || extension == 0xff;
}

enum access fault_access(const struct signal_info *signal)
{
    enum {
        INSTRUCTION_ABORT = 0x20,
        DATA_ABORT = 0x24,
        SYNDROME_WRITE = 1 << 6,
        SYNDROME_CACHE_MAINTENANCE = 1 << 8
    };
    if (signal->access)
        return signal->access;
    if (signal->code <= 0 || signal->code == SI_KERNEL ||
        (signal->number != SIGSEGV && signal->number != SIGBUS))
        return ACCESS_UNKNOWN;
    if (signal->trap == INSTRUCTION_ABORT)
        return ACCESS_EXECUTE;
    /* The kernel blanks the details for an address outside the process's half. */
    if (signal->trap != DATA_ABORT || signal->address >> ADDRESS_BITS ||
        (signal->trap_detail & SYNDROME_CACHE_MAINTENANCE))
        return ACCESS_UNKNOWN;
    return signal->trap_detail & SYNDROME_WRITE ? ACCESS_WRITE : ACCESS_READ;
}

/* A signature that does not match faults at once on newer CPUs, and spoils the address on others.
 */
enum protection_fault fault_explain_protection(struct page_cache *memory,
                                               const struct registers *registers, uint64_t *address)
{
    *address = registers->values[PC];
    if (!fault_is_canonical(*address))
        return has_just_returned(registers) ? PROTECTION_WILD_RETURN : PROTECTION_WILD_JUMP;
    uint32_t code = fetch(memory, *address);
    return is(AUTHENTICATE_LR, code) || is(RET_AUTHENTICATED, code) ? PROTECTION_WILD_RETURN
                                                                    : PROTECTION_UNEXPLAINED;
}

/* No integer division faults on this CPU. */
bool fault_division_overflowed(struct page_cache *memory, const struct registers *registers)
{
    (void)memory;
    (void)registers;
    return false;
}

/* udf #0 is what zeroed memory reads as. Compilers mostly plant brk, which raises SIGTRAP. */
bool fault_is_planted_trap(struct page_cache *memory, uint64_t pc)
{
    uint32_t code = fetch(memory, pc);
    return code && is(UDF, code);
}

/* brk leaves the pc on itself. */
void fault_rewind_trap(struct page_cache *memory, const struct signal_info *signal,
                       struct registers *registers)
{
    (void)memory;
    (void)signal;
    (void)registers;
}

bool fault_is_evident(const struct registers *registers)
{
    (void)registers;
    return false;
}
