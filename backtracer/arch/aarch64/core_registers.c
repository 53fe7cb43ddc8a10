/* The kernel has them in DWARF's order: x0 to x30, sp, pc and the flags. */
#include "backtracer/arch/core_registers.h"

#include <elf.h>

const size_t core_vectors_size = sizeof(elf_fpregset_t);
const uint32_t core_thread_pointer_note = NT_ARM_TLS;

_Static_assert(ELF_NGREG <= REGISTER_COUNT, "they fit");

void core_registers_pack(elf_gregset_t general, const struct registers *registers,
                         uint64_t thread_pointer)
{
    (void)thread_pointer;
    for (size_t i = 0; i < ELF_NGREG; i++)
        general[i] = registers_has(registers, i) ? registers->values[i] : 0;
}

/* NOLINTBEGIN(readability-non-const-parameter): another CPU sets the thread pointer */
void core_registers_unpack(const elf_gregset_t general, struct registers *registers,
                           uint64_t *thread_pointer)
{
    (void)thread_pointer;
    for (size_t i = 0; i < ELF_NGREG; i++)
        registers_set(registers, (int)i, general[i]);
}
/* NOLINTEND(readability-non-const-parameter) */

int32_t core_registers_call(const elf_gregset_t general)
{
    (void)general;
    return -1;
}
