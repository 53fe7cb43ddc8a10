#include "backtracer/arch/minidump_context.h"

#include <string.h>
#include <sys/user.h>

#include "backtracer/arch/core_registers.h"

enum {
    HAS_GENERAL = 0x100007,
    HAS_VECTORS = 0x100008,
};

struct context {
    uint64_t home[6];
    uint32_t flags, mxcsr;
    uint16_t cs, ds, es, fs, gs, ss;
    uint32_t eflags;
    uint64_t debug[6];
    uint64_t general[17];
    struct user_fpregs_struct vectors;
    uint8_t unused[464];
};

_Static_assert(sizeof(struct context) == 1232, "readers go by the size");

const uint16_t minidump_processor = 9;

void minidump_context_add(struct buffer *into, const struct registers *registers,
                          const struct vector_registers *vectors)
{
    union {
        elf_gregset_t slots;
        struct user_regs_struct named;
    } packed;
    core_registers_pack(packed.slots, registers, 0);
    const struct user_regs_struct *r = &packed.named;
    struct context context = {
        .flags = HAS_GENERAL | (vectors ? HAS_VECTORS : 0),
        .cs = (uint16_t)r->cs,
        .ss = (uint16_t)r->ss,
        .eflags = (uint32_t)r->eflags,
        .general = {r->rax, r->rcx, r->rdx, r->rbx, r->rsp, r->rbp, r->rsi, r->rdi, r->r8, r->r9,
                    r->r10, r->r11, r->r12, r->r13, r->r14, r->r15, r->rip},
    };
    if (vectors)
        memcpy(&context.vectors, vectors->state, sizeof context.vectors);
    context.mxcsr = context.vectors.mxcsr;
    buffer_append(into, &context, sizeof context);
}
