#include "runtime-hook/recorder/stacks/arch.h"

#include <stddef.h>

#include "runtime-hook/sys/assembly.h"

#define SAVED(name) (offsetof(ucontext_t, uc_mcontext) + (name) * sizeof(greg_t))

const struct arch_frames arch_frames = {
    .sp_column = 7,
    .fp_column = 6,
    .signal_return_size = 9,
    .signal_return = {0x48, 0xc7, 0xc0, 15, 0, 0, 0, 0x0f, 0x05}, /* mov $15, %rax; syscall */
    .saved_pc = SAVED(REG_RIP),
    .saved_sp = SAVED(REG_RSP),
    .saved_fp = SAVED(REG_RBP),
};

/* clang-format off */
__asm__(".pushsection .text\n"
        BEGIN("arch_own_registers")
        "    .cfi_startproc\n"
        "    mov (%rsp), %rax\n"
        "    mov %rax, (%rdi)\n"
        "    lea 8(%rsp), %rax\n"
        "    mov %rax, 8(%rdi)\n"
        "    mov %rbp, 16(%rdi)\n"
        "    ret\n"
        "    .cfi_endproc\n"
        END("arch_own_registers")
        ".popsection\n");
/* clang-format on */
