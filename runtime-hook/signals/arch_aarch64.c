#include "runtime-hook/signals/arch.h"

#include <stddef.h>

#include "protocol/arch_aarch64.h"
#include "runtime-hook/sys/assembly.h"

enum {
    NUMBER_REGISTER = 8,
    FUTEX_TIMEOUT = 3,
};

const size_t arch_red_zone = 0;

/* clang-format off */
__asm__(".pushsection .text\n"
        ".balign 4\n"
        BEGIN("entry_handled")
        "    .cfi_startproc\n"
        LANDING_PAD
        "    mov w4, #1\n"
        "    b 1f\n"
        END("entry_handled")
        BEGIN("entry_default")
        LANDING_PAD
        "    mov w4, #0\n"
        "1:  mov x3, sp\n"
        "    sxtw x0, w0\n"
        "    stp x29, x30, [sp, #-48]!\n"
        "    .cfi_def_cfa_offset 48\n"
        "    .cfi_offset x29, -48\n"
        "    .cfi_offset x30, -40\n"
        "    stp x0, x1, [sp, #16]\n" /* a struct arrival */
        "    stp x2, x3, [sp, #32]\n"
        "    add x0, sp, #16\n"
        "    mov w1, w4\n"
        "    bl dispatch_arrive\n"
        "    mov x3, x0\n"
        "    mov x16, x1\n"
        "    ldp x0, x1, [sp, #16]\n"
        "    ldr x2, [sp, #32]\n"
        "    ldp x29, x30, [sp], #48\n"
        "    .cfi_def_cfa_offset 0\n"
        "    .cfi_restore x29\n"
        "    .cfi_restore x30\n"
        "    add x1, x1, x3\n"
        "    add x2, x2, x3\n"
        "    add x29, x29, x3\n" /* the kernel points it into the frame */
        "    add sp, sp, x3\n"
        "    br x16\n"
        "    .cfi_endproc\n"
        END("entry_default")

        BEGIN("arch_sleep_in")
        "    .cfi_startproc\n"
        LANDING_PAD
        "    mov x9, x0\n"
        "    mov x0, #2\n" /* SIG_SETMASK */
        "    mov x2, #0\n"
        "    mov x3, #8\n"
        "    mov x8, #135\n" /* SYS_rt_sigprocmask */
        "    svc #0\n"
        LABEL("arch_sleep_start")
        "    ldp x8, x0, [x9]\n"
        "    ldp x1, x2, [x9, #16]\n"
        "    ldp x3, x4, [x9, #32]\n"
        "    ldr x5, [x9, #48]\n"
        "    svc #0\n"
        LABEL("arch_sleep_end")
        "    ret\n"
        "    .cfi_endproc\n"
        END("arch_sleep_in")
        ".popsection\n");
/* clang-format on */

bool arch_came_from_kernel(const struct arrival *arrival)
{
    return (char *)arrival->info == arrival->frame;
}

/* Wide vector registers lie after the context, and a record in it points to them. */
void arch_mend_moved_context(ucontext_t *context, intptr_t shift)
{
    struct extra_context *extra = arch_find_record(&context->uc_mcontext, EXTRA_MAGIC);
    if (extra)
        extra->datap += (uint64_t)shift;
}

bool arch_has_shadow_stack(void)
{
    register uint64_t missing __asm__("x16") = 1;
    __asm__ volatile("hint #40" : "+r"(missing)); /* chkfeat, or a nop */
    return !missing;
}

static bool recover_first_argument(const volatile mcontext_t *machine, struct sleeping_call *call)
{
    const struct call_site *site = (const void *)(call->pc - offsetof(struct call_site, after));
    bool is_readable = sys_is_readable(site) && sys_is_readable(&site->after[1]);
    unsigned copy = is_readable ? call_site_argument_register(site) : 0;
    if (copy)
        call->arguments[0] = machine->regs[copy];
    return copy;
}

static bool does_without_first_argument(const struct sleeping_call *call)
{
    bool watches_nothing = (call->number == SYS_ppoll && !call->arguments[1]) ||
                           (call->number == SYS_pselect6 &&
                            !(call->arguments[1] | call->arguments[2] | call->arguments[3]));
    return watches_nothing || sleeping_call_kind(call) == SLEEP_RESTARTABLE;
}

bool arch_read_call(const ucontext_t *context, struct sleeping_call *call, long *result)
{
    const volatile mcontext_t *machine = &context->uc_mcontext;
    const uint32_t *code = (const uint32_t *)machine->pc - 1;
    if (!sys_is_readable(code) || *code != SVC_0)
        return false;
    for (size_t i = 0; i < sizeof call->arguments / sizeof *call->arguments; i++)
        call->arguments[i] = i ? machine->regs[i] : 0;
    call->sp = machine->sp;
    call->pc = machine->pc;
    call->number = (int32_t)machine->regs[NUMBER_REGISTER];
    if (!does_without_first_argument(call) && !recover_first_argument(machine, call)) {
        /* The kernel keeps all that a timed wait on a futex needs, even if its deadline is fixed.
         */
        bool is_kept = call->number == SYS_futex && call->arguments[FUTEX_TIMEOUT];
        call->number = is_kept ? SYS_restart_syscall : -1;
    }
    *result = (long)machine->regs[0];
    return true;
}

void arch_repeat_call(ucontext_t *context, const struct sleeping_call *call)
{
    context->uc_mcontext.regs[0] = call->arguments[0];
    context->uc_mcontext.pc -= sizeof(uint32_t);
}
