#include "runtime-hook/sys/arch.h"

#include <elf.h>
#include <stdbool.h>
#include <stddef.h>

#include "protocol/signal_names.h"
#include "runtime-hook/sys/assembly.h"

enum {
    X_COUNT = 31,
    SP = 31,
    PC = 32,
    PSTATE = 33,
    /* Set in the kernel's addresses. The byte above it is a tag, which the CPU ignores. */
    KERNEL_HALF_BIT = 55,
};

#define BELOW_KERNEL_HALF ((UINT64_C(1) << KERNEL_HALF_BIT) - 1)

const uint32_t arch_elf_machine = EM_AARCH64;
const char arch_name[] = "aarch64";
const int arch_pc_register = PC;

/* libunwind 1.6 cannot read the rules of a function that signs its return address. */
const char arch_unwinder_library[] = "libc.so.6";
const char arch_unwinder_function[] = "backtrace";

const uint64_t arch_provokable_signals =
    SIGNALS_FAULTS & ~(SIGNAL_BIT(SIGSYS) | SIGNAL_BIT(SIGFPE));

long arch_syscall(const struct system_call *call)
{
    register long x8 __asm__("x8") = call->number;
    register long x0 __asm__("x0") = call->arguments[0];
    register long x1 __asm__("x1") = call->arguments[1];
    register long x2 __asm__("x2") = call->arguments[2];
    register long x3 __asm__("x3") = call->arguments[3];
    register long x4 __asm__("x4") = call->arguments[4];
    register long x5 __asm__("x5") = call->arguments[5];
    __asm__ volatile("svc #0"
                     : "+r"(x0)
                     : "r"(x8), "r"(x1), "r"(x2), "r"(x3), "r"(x4), "r"(x5)
                     : "memory");
    return x0;
}

void arch_provoke(int number)
{
    if (number == SIGSEGV)
        __asm__ volatile("str xzr, [%0]" : : "r"(-8L));
    if (number == SIGILL)
        __asm__ volatile("udf #0");
    if (number == SIGTRAP)
        __asm__ volatile("brk #0");
    /* No instruction can start there. It must be mapped, or an emulator raises SIGSEGV first. */
    if (number == SIGBUS)
        __asm__ volatile("adr x16, . + 1; br x16" : : : "x16");
}

/* clang-format off */
__asm__(".pushsection .text\n"
        ".balign 4\n"
        BEGIN("arch_clone")
        LANDING_PAD
        "    mov x8, #220\n" /* SYS_clone. Without the flags that use them, x2 and x3 are ours */
        "    svc #0\n"
        "    cbz x0, 1f\n"
        "    ret\n"
        "1:  mov x29, xzr\n"
        "    mov x0, x3\n"
        "    blr x2\n"
        "    udf #0\n"
        END("arch_clone")

        /* Only at a signal frame will gdb follow a stack to a lower address. */
        BEGIN("arch_call_on_stack")
        "    .cfi_startproc\n"
        "    .cfi_signal_frame\n"
        LANDING_PAD
        "    stp x29, x30, [sp, #-16]!\n"
        "    .cfi_def_cfa_offset 16\n"
        "    .cfi_offset x29, -16\n"
        "    .cfi_offset x30, -8\n"
        "    mov x29, sp\n"
        "    .cfi_def_cfa_register x29\n"
        "    mov sp, x0\n"
        "    mov x0, x2\n"
        "    blr x1\n"
        "    mov sp, x29\n"
        "    ldp x29, x30, [sp], #16\n"
        "    .cfi_def_cfa sp, 0\n"
        "    .cfi_restore x29\n"
        "    .cfi_restore x30\n"
        "    ret\n"
        "    .cfi_endproc\n"
        END("arch_call_on_stack")

        BEGIN("arch_capture_context") /* the offsets are asserted below */
        "    .cfi_startproc\n"
        LANDING_PAD
        "    stp x19, x20, [x0, #336]\n"
        "    stp x21, x22, [x0, #352]\n"
        "    stp x23, x24, [x0, #368]\n"
        "    stp x25, x26, [x0, #384]\n"
        "    stp x27, x28, [x0, #400]\n"
        "    stp x29, x30, [x0, #416]\n"
        "    mov x1, sp\n"
        "    stp x1, x30, [x0, #432]\n"
        "    ret\n"
        "    .cfi_endproc\n"
        END("arch_capture_context")

        /*
         * Unwinders know a signal frame by these two instructions, which are also the vDSO's. The
         * nop keeps "the instruction before the return address" out of the function above.
         */
        "    nop\n"
        BEGIN("arch_signal_return")
        "    mov x8, #139\n"
        "    svc #0\n"
        END("arch_signal_return")
        ".popsection\n");
/* clang-format on */

_Static_assert(offsetof(ucontext_t, uc_mcontext.regs[19]) == 336 &&
                   offsetof(ucontext_t, uc_mcontext.pc) == 440,
               "the kernel's layout");

uint64_t arch_pc(const ucontext_t *context)
{
    return context->uc_mcontext.pc;
}

uint64_t arch_sp(const ucontext_t *context)
{
    return context->uc_mcontext.sp;
}

void arch_read_registers(const ucontext_t *context, uint64_t registers[WIRE_REGISTER_COUNT])
{
    /* Or the compiler would call memcpy, which the program may have replaced. */
    const volatile mcontext_t *machine = &context->uc_mcontext;
    for (size_t i = 0; i < X_COUNT; i++)
        registers[i] = machine->regs[i];
    registers[SP] = machine->sp;
    registers[PC] = machine->pc;
    registers[PSTATE] = machine->pstate;
}

void *arch_find_record(const mcontext_t *machine, uint32_t magic)
{
    char *records = (char *)machine->__reserved;
    for (size_t at = 0; at + sizeof(struct extra_context) <= sizeof machine->__reserved;) {
        struct _aarch64_ctx *record = (void *)(records + at);
        if (record->magic == magic)
            return record;
        if (!record->size)
            break;
        at += record->size;
    }
    return NULL;
}

void arch_read_trap(const ucontext_t *context, struct wire_signal *signal)
{
    const struct esr_context *syndrome = arch_find_record(&context->uc_mcontext, ESR_MAGIC);
    signal->trap_detail = syndrome ? syndrome->esr : 0;
    signal->trap = signal->trap_detail >> 26 & 0x3f;
    /* The kernel leaves the tag on for a handler that asked for it. */
    if (signal->address != arch_pc(context) && !(signal->address >> KERNEL_HALF_BIT & 1))
        signal->address &= BELOW_KERNEL_HALF;
}

void arch_set_syscall_result(ucontext_t *context, long result)
{
    context->uc_mcontext.regs[0] = (uint64_t)result;
}

/* The size of a signature depends on the kernel's address space, so the CPU is asked. */
uintptr_t arch_return_address_mask(void)
{
    register uintptr_t x30 __asm__("x30") = BELOW_KERNEL_HALF;
    __asm__("hint #7" : "+r"(x30)); /* xpaclri */
    return x30;
}

uintptr_t arch_call_target(uintptr_t return_address)
{
    const uint32_t *call = (const uint32_t *)return_address - 1;
    bool is_bl = return_address % sizeof *call == 0 && *call >> 26 == 0x25;
    return is_bl ? (uintptr_t)(call + ((int32_t)(*call << 6) >> 6)) : 0;
}
