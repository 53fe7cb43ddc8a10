#include "backtracer/arch/vectors.h"

#include <ucontext.h>

#include "backtracer/arch/arch.h"

enum {
    FIRST_XMM = 17,
    XMM_COUNT = 16,
    FIRST_X87 = FIRST_XMM + XMM_COUNT,
    X87_COUNT = 8,
};

const uint8_t *vectors_find(const struct vector_registers *vectors, uint64_t number)
{
    if (number - FIRST_XMM < XMM_COUNT)
        return vectors->state + offsetof(struct _libc_fpstate, _xmm) +
               (number - FIRST_XMM) * VECTOR_SIZE;
    if (number - FIRST_X87 < X87_COUNT)
        return vectors->state + offsetof(struct _libc_fpstate, _st) +
               (number - FIRST_X87) * VECTOR_SIZE;
    return NULL;
}

bool vectors_is_preserved(uint64_t number)
{
    (void)number;
    return false;
}

uint64_t vectors_context_of_trampoline(uint64_t sp)
{
    return sp;
}

bool vectors_read(struct vector_registers *vectors, struct page_cache *memory, uint64_t context,
                  const struct registers *registers)
{
    mcontext_t saved;
    /* The pc of a trap has been moved back onto its instruction. */
    return page_cache_read(memory, context + offsetof(ucontext_t, uc_mcontext), &saved,
                           sizeof saved) &&
           (uint64_t)saved.gregs[REG_RSP] == registers->values[arch.sp] &&
           (uint64_t)saved.gregs[REG_RIP] - registers->values[arch.pc] <= 2 &&
           page_cache_read(memory, (uintptr_t)saved.fpregs, vectors->state, sizeof *saved.fpregs);
}
