#include "backtracer/arch/vectors.h"

#include <signal.h>
#include <ucontext.h>

#include "backtracer/arch/arch.h"

enum {
    FIRST_V = 64,
    V_COUNT = 32,
    RECORDS_MAX = 16,
};

const uint8_t *vectors_find(const struct vector_registers *vectors, uint64_t number)
{
    return number - FIRST_V < V_COUNT ? vectors->state + (number - FIRST_V) * VECTOR_SIZE : NULL;
}

bool vectors_is_preserved(uint64_t number)
{
    return number >= FIRST_V + 8 && number < FIRST_V + 16;
}

uint64_t vectors_context_of_trampoline(uint64_t sp)
{
    return sp + sizeof(siginfo_t);
}

bool vectors_read(struct vector_registers *vectors, struct page_cache *memory, uint64_t context,
                  const struct registers *registers)
{
    uint64_t saved = context + offsetof(ucontext_t, uc_mcontext), sp, pc;
    if (!page_cache_read_word(memory, saved + offsetof(mcontext_t, sp), &sp) ||
        !page_cache_read_word(memory, saved + offsetof(mcontext_t, pc), &pc) ||
        sp != registers->values[arch.sp] || pc != registers->values[arch.pc])
        return false;
    uint64_t at = saved + offsetof(mcontext_t, __reserved);
    struct _aarch64_ctx record;
    for (int i = 0; i < RECORDS_MAX && page_cache_read(memory, at, &record, sizeof record); i++) {
        if (record.magic == FPSIMD_MAGIC)
            return page_cache_read(memory, at + offsetof(struct fpsimd_context, vregs),
                                   vectors->state, (size_t)V_COUNT * VECTOR_SIZE);
        at += record.size;
    }
    return false;
}
