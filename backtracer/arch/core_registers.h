/*
 * A thread's registers as a core has them. The general ones are `pr_reg` of an NT_PRSTATUS note,
 * which is a `struct elf_prstatus`. The notes that follow it are of the same thread.
 */
#pragma once

#include <stddef.h>
#include <sys/procfs.h>

#include "backtracer/arch/registers.h"

/* That of an NT_PRFPREG note, which is the start of a `struct vector_registers`. */
extern const size_t core_vectors_size;

/* The type of the "LINUX" note that starts with the thread pointer, or 0 if `pr_reg` has that. */
extern const uint32_t core_thread_pointer_note;

/* Registers that are not known become zero. */
void core_registers_pack(elf_gregset_t general, const struct registers *registers,
                         uint64_t thread_pointer);

/* Leaves `*thread_pointer` alone where it has a note of its own. */
void core_registers_unpack(const elf_gregset_t general, struct registers *registers,
                           uint64_t *thread_pointer);

/* The system call that the thread had entered the kernel for, or -1 if it is none or not told. */
int32_t core_registers_call(const elf_gregset_t general);
