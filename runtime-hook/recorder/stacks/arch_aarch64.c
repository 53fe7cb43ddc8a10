#include "runtime-hook/recorder/stacks/arch.h"

#include <signal.h>
#include <stddef.h>

#include "runtime-hook/sys/assembly.h"

#define SAVED(name) (sizeof(siginfo_t) + offsetof(ucontext_t, uc_mcontext.name))

const struct arch_frames arch_frames = {
    .sp_column = 31,
    .fp_column = 29,
    .signal_return_size = 8,
    .signal_return = {0x68, 0x11, 0x80, 0xd2, 0x01, 0, 0, 0xd4}, /* mov x8, #139; svc #0 */
    .saved_pc = SAVED(pc),
    .saved_sp = SAVED(sp),
    .saved_fp = SAVED(regs[29]),
    .saved_link = SAVED(regs[30]),
};

/* clang-format off */
__asm__(".pushsection .text\n"
        ".balign 4\n"
        BEGIN("arch_own_registers")
        "    .cfi_startproc\n"
        LANDING_PAD
        "    mov x1, sp\n"
        "    stp x30, x1, [x0]\n"
        "    str x29, [x0, #16]\n"
        "    ret\n"
        "    .cfi_endproc\n"
        END("arch_own_registers")
        ".popsection\n");
/* clang-format on */
