#include "backtracer/arch/minidump_context.h"

#include <string.h>
#include <sys/user.h>

#include "backtracer/arch/core_registers.h"

#define HAS_GENERAL UINT64_C(0x80000002)
#define HAS_VECTORS UINT64_C(0x80000004)

/* Breakpad's own, and not Microsoft's: lldb reads no other. */
struct __attribute__((packed)) context {
    uint64_t flags;
    uint64_t general[33];
    uint32_t pstate, fpsr, fpcr;
    uint8_t vectors[32 * VECTOR_SIZE];
};

_Static_assert(sizeof(struct context) == 796, "readers go by the size");

const uint16_t minidump_processor = 0x8003;

void minidump_context_add(struct buffer *into, const struct registers *registers,
                          const struct vector_registers *vectors)
{
    elf_gregset_t general;
    core_registers_pack(general, registers, 0);
    struct user_fpsimd_struct state = {0};
    if (vectors)
        memcpy(&state, vectors->state, sizeof state);
    struct context context = {
        .flags = HAS_GENERAL | (vectors ? HAS_VECTORS : 0),
        .pstate = (uint32_t)general[ELF_NGREG - 1],
        .fpsr = state.fpsr,
        .fpcr = state.fpcr,
    };
    memcpy(context.general, general, sizeof context.general);
    memcpy(context.vectors, state.vregs, sizeof context.vectors);
    buffer_append(into, &context, sizeof context);
}
