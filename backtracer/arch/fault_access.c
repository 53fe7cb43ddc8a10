/* Whether a fault was a read or a write, where only the instruction is left to tell. */
#include "backtracer/arch/fault.h"

#include <signal.h>

#include "backtracer/arch/arch.h"
#include "backtracer/arch/flow.h"

enum {
    CODE_SIZE_MAX = 16,
    UNKNOWN_ACCESS_SIZE = 64,
};

static bool reaches(const struct flow_move *move, const struct registers *registers,
                    uint64_t address)
{
    const struct flow_sum *sum = &move->sum;
    uint64_t start = sum->offset;
    if (sum->base != FLOW_NO_REGISTER)
        start += registers->values[sum->base];
    if (sum->index != FLOW_NO_REGISTER)
        start += registers->values[sum->index] * sum->scale;
    return address - start < (move->size ? move->size : UNKNOWN_ACCESS_SIZE);
}

enum access fault_decode_access(struct page_cache *memory, const struct signal_info *signal,
                                const struct registers *registers)
{
    uint64_t pc = registers->values[arch.pc];
    if (signal->code <= 0 || signal->code == SI_KERNEL ||
        (signal->number != SIGSEGV && signal->number != SIGBUS))
        return ACCESS_UNKNOWN;
    if (signal->address == pc)
        return ACCESS_EXECUTE;
    uint8_t code[CODE_SIZE_MAX];
    size_t size = sizeof code;
    while (size && !page_cache_read(memory, pc, code, size))
        size--;
    struct flow flow = flow_decode(code, size, pc);
    if (flow.control == FLOW_CALL && signal->address == registers->values[arch.sp] - sizeof pc)
        return ACCESS_WRITE; /* of the return address */

    /* What is read and written back faults as a write. */
    enum access access = ACCESS_UNKNOWN;
    for (const struct flow_move *move = flow.moves; move < flow.moves + flow.move_count; move++) {
        if (move->kind != FLOW_SET && access != ACCESS_WRITE &&
            reaches(move, registers, signal->address))
            access = move->kind == FLOW_STORE ? ACCESS_WRITE : ACCESS_READ;
    }
    return access;
}
