#include "backtracer/arch/core_registers.h"

#include <string.h>
#include <sys/reg.h>

#include "backtracer/base/macros.h"

enum {
    USER_CODE_SEGMENT = 0x33,
    USER_STACK_SEGMENT = 0x2b,
};

const size_t core_vectors_size = sizeof(elf_fpregset_t);
const uint32_t core_thread_pointer_note = 0;

/* By DWARF number. */
static const uint8_t slots[] = {RAX, RDX, RCX, RBX, RSI, RDI, RBP, RSP, R8,
                                R9,  R10, R11, R12, R13, R14, R15, RIP, EFLAGS};

void core_registers_pack(elf_gregset_t general, const struct registers *registers,
                         uint64_t thread_pointer)
{
    memset(general, 0, sizeof(elf_gregset_t));
    for (size_t i = 0; i < COUNT_OF(slots); i++)
        general[slots[i]] = registers_has(registers, i) ? registers->values[i] : 0;
    general[ORIG_RAX] = UINT64_MAX;
    general[CS] = USER_CODE_SEGMENT;
    general[SS] = USER_STACK_SEGMENT;
    general[FS_BASE] = thread_pointer;
}

void core_registers_unpack(const elf_gregset_t general, struct registers *registers,
                           uint64_t *thread_pointer)
{
    for (size_t i = 0; i < COUNT_OF(slots); i++)
        registers_set(registers, (int)i, general[slots[i]]);
    *thread_pointer = general[FS_BASE];
}

int32_t core_registers_call(const elf_gregset_t general)
{
    return general[ORIG_RAX] <= INT32_MAX ? (int32_t)general[ORIG_RAX] : -1;
}
