/*
 * The floating-point and vector registers. They are known only where a thread was interrupted,
 * since unwinding does not recover them.
 */
#pragma once

#include <stddef.h>

#include "backtracer/arch/registers.h"
#include "backtracer/base/page_cache.h"

enum {
    VECTOR_SIZE = 16,
    VECTOR_STATE_SIZE = 528
};

/* As the kernel's NT_PRFPREG has them. */
struct vector_registers {
    uint8_t state[VECTOR_STATE_SIZE];
};

/* The VECTOR_SIZE bytes of a register, by DWARF number. NULL if it is not among them. */
const uint8_t *vectors_find(const struct vector_registers *vectors, uint64_t number);

/* Whether a callee must give it back, or its lower half. */
bool vectors_is_preserved(uint64_t number);

/* The address of the ucontext_t, from the stack pointer of a signal trampoline's frame. */
uint64_t vectors_context_of_trampoline(uint64_t sp);

/* From a ucontext_t. False unless that is of the moment that `registers` are of. */
bool vectors_read(struct vector_registers *vectors, struct page_cache *memory, uint64_t context,
                  const struct registers *registers);
